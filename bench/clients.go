//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/bench/load"
)

// library is a Go client with its default settings.
type library interface {
	// lookUp sends BF.EXISTS for one item, and BF.MEXISTS for more. It counts those found.
	lookUp(ctx context.Context, key string, items []string) (ones int, err error)
	hangUp()
}

func countFound(err error, answers ...bool) (ones int, _ error) {
	for _, found := range answers {
		if found {
			ones++
		}
	}
	return ones, err
}

type goRedis struct{ *redis.Client }

func newGoRedis(addr string, callers int) goRedis {
	return goRedis{redis.NewClient(&redis.Options{Addr: addr, PoolSize: callers})}
}

func openGoRedis(addr string, callers int) (library, error) { return newGoRedis(addr, callers), nil }

func (c goRedis) lookUp(ctx context.Context, key string, items []string) (ones int, err error) {
	if len(items) == 1 {
		found, err := c.BFExists(ctx, key, items[0]).Result()
		return countFound(err, found)
	}
	found, err := c.BFMExists(ctx, key, items).Result()
	return countFound(err, found...)
}

func (c goRedis) hangUp() { _ = c.Close() }

type rueidisClient struct{ rueidis.Client }

func openRueidis(addr string, _ int) (library, error) {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}})
	return rueidisClient{client}, err
}

func (c rueidisClient) lookUp(ctx context.Context, key string, items []string) (ones int, err error) {
	if len(items) == 1 {
		found, err := c.Do(ctx, c.B().BfExists().Key(key).Item(items[0]).Build()).AsBool()
		return countFound(err, found)
	}
	found, err := c.Do(ctx, c.B().BfMexists().Key(key).Item(items...).Build()).AsBoolSlice()
	return countFound(err, found...)
}

func (c rueidisClient) hangUp() { c.Close() }

// viaLibrary looks items up from a goroutine for each of the shape's connections.
type viaLibrary struct {
	open   func(addr string, callers int) (library, error)
	shape  shape
	filter filter
}

func (v viaLibrary) prepare(ctx context.Context, s *subject) error {
	return s.fill(ctx, v.filter, v.filter.items)
}

func (v viaLibrary) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	client, err := v.open(s.Addr, v.shape.connections)
	if err != nil {
		return sample{}, err
	}
	defer client.hangUp()
	pool := itemPool(v.filter)
	if _, err := v.callFor(ctx, client, pool, s.duration/8); err != nil { // fills the pool of connections
		return sample{}, err
	}
	return s.meter(0.5, func() (load.Result, error) { return v.callFor(ctx, client, pool, s.duration) })
}

func (v viaLibrary) callFor(ctx context.Context, client library, pool []string, duration time.Duration) (result load.Result, _ error) {
	var (
		callers errgroup.Group
		mu      sync.Mutex
		waits   []time.Duration
		start   = time.Now()
	)
	call := func() error {
		items := pool[rand.IntN(len(pool)-v.shape.items):][:v.shape.items]
		sent := time.Now()
		ones, err := client.lookUp(ctx, v.filter.key, items)
		mu.Lock()
		defer mu.Unlock()
		waits = append(waits, time.Since(sent))
		result.Items += uint64(len(items))
		result.Ones += uint64(ones)
		return err
	}
	for range v.shape.connections {
		callers.Go(func() error {
			for {
				if err := call(); err != nil || time.Since(start) >= duration {
					return err
				}
			}
		})
	}
	err := callers.Wait()
	result.Elapsed = time.Since(start)
	slices.Sort(waits)
	result.P99 = waits[len(waits)*99/100]
	return result, err
}

// viaRedisBenchmark has redis-benchmark send BF.EXISTS. It spells ids in its own way, so it also fills the filter.
type viaRedisBenchmark struct {
	shape     shape
	items     uint64
	perSecond float64 // requests for each second of a run, as it takes a number and not a time
}

func (v viaRedisBenchmark) prepare(ctx context.Context, s *subject) error {
	f := filter{family: "BF", key: "numbers", items: v.items, reserved: true}
	if _, exists := s.filled[f.key]; exists {
		return nil
	}
	if err := s.fill(ctx, f, 0); err != nil {
		return err
	}
	_, err := v.send(ctx, s, "BF.ADD", pipelined, 2*float64(v.items)*math.Ln2) // so many draws reach half of the ids
	return err
}

func (v viaRedisBenchmark) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	return s.meter(unchecked, func() (load.Result, error) {
		return v.send(ctx, s, "BF.EXISTS", v.shape, v.perSecond*s.duration.Seconds())
	})
}

func (v viaRedisBenchmark) send(ctx context.Context, s *subject, command string, sh shape, about float64) (load.Result, error) {
	round := sh.pipeline * sh.connections
	requests := (int(about)/round + 1) * round
	output, err := execute(ctx, "redis-benchmark", "-p", s.Port(), "--csv", "-n", fmt.Sprint(requests), "-r", fmt.Sprint(2*v.items),
		"-c", fmt.Sprint(sh.connections), "-P", fmt.Sprint(sh.pipeline), command, "numbers", "user__rand_int__")
	if err != nil {
		return load.Result{}, err
	}
	const rateColumn, p99Column = 1, 6
	table, err := csv.NewReader(bytes.NewReader(output)).ReadAll()
	if err != nil || len(table) != 2 || len(table[1]) <= p99Column {
		return load.Result{}, fmt.Errorf("redis-benchmark printed %.200q", output)
	}
	rate, errRate := strconv.ParseFloat(table[1][rateColumn], 64)
	p99, errP99 := time.ParseDuration(table[1][p99Column] + "ms")
	elapsed := time.Duration(float64(requests) / rate * float64(time.Second))
	return load.Result{Items: uint64(requests), Elapsed: elapsed, P99: p99}, errors.Join(errRate, errP99)
}
