package main

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/guard"
)

// strategy is a way to cache products.
type strategy string

const (
	plain      strategy = "plain cache-aside"
	redisBloom strategy = "RedisBloom + null markers"
	weir       strategy = "weir"
	following  strategy = "weir, following"
)

const (
	ttl        = 5 * time.Minute
	nullTTL    = time.Minute // as long as weir's marks
	nullMarker = "null"
)

type product struct {
	ID    int64
	Name  string
	Cents int
}

// store is what the service needs of a strategy.
type store interface {
	GetMany(ctx context.Context, ids []int64) (map[int64]product, error)
	Create(ctx context.Context, commit func(context.Context) error, ids ...int64) error
}

// cacheAside is the usual hand-written code, with batches done well. Given a
// filter, it asks that after a miss, and caches a marker for a missing row.
type cacheAside struct {
	cache  redis.UniversalClient
	filter *redis.Client // or nil
	load   guard.Loader[int64, product]
}

func cacheKey(id int64) string { return "product:" + strconv.FormatInt(id, 10) }

func (c cacheAside) GetMany(ctx context.Context, ids []int64) (map[int64]product, error) {
	products := map[int64]product{}
	missed, err := c.read(ctx, ids, products)
	if err == nil && len(missed) > 0 && c.filter != nil {
		missed, err = c.dropAbsent(ctx, missed)
	}
	if err != nil || len(missed) == 0 {
		return products, err
	}
	loaded, err := c.load(ctx, missed)
	if err != nil {
		return nil, err
	}
	pipe := c.cache.Pipeline()
	for _, id := range missed {
		if p, found := loaded[id]; found {
			encoded, _ := json.Marshal(p) // a product always encodes
			pipe.Set(ctx, cacheKey(id), encoded, ttl)
			products[id] = p
		} else if c.filter != nil {
			pipe.Set(ctx, cacheKey(id), nullMarker, nullTTL)
		}
	}
	_, err = pipe.Exec(ctx)
	return products, err
}

func (c cacheAside) read(ctx context.Context, ids []int64, products map[int64]product) (missed []int64, err error) {
	pipe := c.cache.Pipeline()
	replies := make([]*redis.StringCmd, len(ids))
	for i, id := range ids {
		replies[i] = pipe.Get(ctx, cacheKey(id))
	}
	_, _ = pipe.Exec(ctx) // each reply has its own error
	for i, reply := range replies {
		switch encoded, err := reply.Bytes(); {
		case errors.Is(err, redis.Nil):
			missed = append(missed, ids[i])
		case err != nil:
			return nil, err
		case string(encoded) != nullMarker:
			var p product
			if err := json.Unmarshal(encoded, &p); err != nil {
				return nil, err
			}
			products[ids[i]] = p
		}
	}
	return missed, nil
}

func (c cacheAside) dropAbsent(ctx context.Context, ids []int64) (possible []int64, err error) {
	answers, err := c.filter.BFMExists(ctx, filterKey, anys(ids)...).Result()
	for i, maybe := range answers {
		if maybe {
			possible = append(possible, ids[i])
		}
	}
	return possible, err
}

func (c cacheAside) Create(ctx context.Context, commit func(context.Context) error, ids ...int64) error {
	if c.filter != nil {
		if err := c.filter.BFMAdd(ctx, filterKey, anys(ids)...).Err(); err != nil {
			return err
		}
	}
	if err := commit(ctx); err != nil {
		return err
	}
	pipe := c.cache.Pipeline()
	for _, id := range ids {
		pipe.Del(ctx, cacheKey(id))
	}
	_, err := pipe.Exec(ctx)
	return err
}
