//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/weir/weir/bench/load"
	"github.com/weir/weir/bench/rig"
	"github.com/weir/weir/guard"
)

// viaCache reads batches of rows, of which half are in a Redis cache and the others do not exist.
type viaCache struct {
	guarded
	shape shape
	open  func(s *subject, v viaCache) (warmable, error)
}

// warmable is a library that reads rows from a cache.
type warmable interface {
	library
	// warm puts the rows of those ids in the cache, if they exist.
	warm(ctx context.Context, ids []string) error
}

type product struct {
	ID    string
	Cents int
}

// query stands for the database.
func (v viaCache) query(_ context.Context, ids []string) (map[string]product, error) {
	rows, firstAbsent := map[string]product{}, load.Item(v.filter.items)
	for _, id := range ids {
		if id < firstAbsent {
			rows[id] = product{id, 1990}
		}
	}
	return rows, nil
}

func (v viaCache) prepare(ctx context.Context, s *subject) error {
	return errors.Join(v.guarded.prepare(ctx, s), s.startSource(rig.Redis))
}

func (v viaCache) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	reader, err := v.open(s, v)
	if err != nil {
		return sample{}, err
	}
	defer reader.hangUp()
	pool := itemPool(v.filter)
	for ids := range slices.Chunk(pool, v.shape.items) {
		if err := reader.warm(ctx, ids); err != nil {
			return sample{}, err
		}
	}
	callers := viaLibrary{shape: v.shape, filter: v.filter}
	return s.meter(0.5, func() (load.Result, error) { return callers.callFor(ctx, reader, pool, s.duration) })
}

// guardedCache reads with package guard.
type guardedCache struct {
	guard       *guard.Guard[string, product]
	weir, cache goRedis
}

func openGuardedCache(s *subject, v viaCache) (_ warmable, err error) {
	c := guardedCache{weir: newGoRedis(s.Addr, v.shape.connections), cache: newGoRedis(s.source.Addr, v.shape.connections)}
	c.guard, err = guard.New(guard.Config{Weir: c.weir.Client, Cache: c.cache.Client, Filter: v.filter.key}, v.query)
	return c, err
}

func (c guardedCache) warm(ctx context.Context, ids []string) error {
	_, err := c.guard.GetMany(ctx, ids)
	return err
}

func (c guardedCache) lookUp(ctx context.Context, _ string, ids []string) (int, error) {
	rows, err := c.guard.GetMany(ctx, ids)
	return len(rows), err
}

func (c guardedCache) hangUp() {
	c.guard.Close()
	c.weir.hangUp()
	c.cache.hangUp()
}

// bareCache does the least that a reader of a cache can: one MGET, and nothing about the misses.
type bareCache struct {
	goRedis
	query guard.Loader[string, product]
}

func openBareCache(s *subject, v viaCache) (warmable, error) {
	return bareCache{newGoRedis(s.source.Addr, v.shape.connections), v.query}, nil
}

func (c bareCache) warm(ctx context.Context, ids []string) error {
	rows, err := c.query(ctx, ids)
	pipe := c.Pipeline()
	for id, row := range rows {
		encoded, errEncode := json.Marshal(row)
		err = errors.Join(err, errEncode)
		pipe.Set(ctx, id, encoded, 0)
	}
	_, errExec := pipe.Exec(ctx)
	return errors.Join(err, errExec)
}

func (c bareCache) lookUp(ctx context.Context, _ string, ids []string) (int, error) {
	replies, err := c.MGet(ctx, ids...).Result()
	rows := make(map[string]product, len(ids))
	for i, reply := range replies {
		if encoded, cached := reply.(string); cached {
			var row product
			err = errors.Join(err, json.Unmarshal([]byte(encoded), &row))
			rows[ids[i]] = row
		}
	}
	return len(rows), err
}
