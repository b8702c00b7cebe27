//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/bench/load"
	"github.com/weir/weir/bench/rig"
	"github.com/weir/weir/bloom"
	"github.com/weir/weir/local"
)

func (p plan) localRows(small, large filter) []*row {
	one := func(f filter, goal float64) *row {
		return &row{
			name: fmt.Sprintf("`local`: one lookup, against a round trip, %s", f),
			work: viaLocal{f, 1}, goal: times(goal), ownServers: true, transport: rig.UnixSocket,
		}
	}
	batches := func(f filter) *row {
		return &row{
			name: fmt.Sprintf("`local`: batches of %d, %s", bulk.items, f),
			work: viaLocal{f, bulk.items}, reference: &onHeap{filter: f}, against: "package `bloom`",
			goal: times(0.84), ownServers: true, transport: rig.UnixSocket, // within 1.2 times the time
		}
	}
	return []*row{one(small, 400), one(large, 200), batches(small), batches(large)}
}

// viaLocal looks items up from one goroutine with package local, or with go-redis over TCP if the server shares no memory.
type viaLocal struct {
	filter filter
	batch  int
}

func (v viaLocal) prepare(ctx context.Context, s *subject) error {
	return s.fill(ctx, v.filter, v.filter.items)
}

func (v viaLocal) run(ctx context.Context, s *subject, number uint64) (sample, error) {
	if redis.HasErrorPrefix(s.Do(ctx, "LOCAL.OPEN", v.filter.key).Err(), "unknown command") {
		return viaLibrary{openGoRedis, shape{items: v.batch, connections: 1}, v.filter}.run(ctx, s, number)
	}
	f, err := local.Open(ctx, "unix://"+s.Socket, v.filter.key)
	if err != nil {
		return sample{}, err
	}
	defer f.Close()
	measured, err := s.meterInProcess(v.filter, func(items [][]byte, found []bool) (err error) {
		if v.batch > 1 {
			return f.ContainsAll(ctx, items, found)
		}
		for i := 0; i < len(items) && err == nil; i++ {
			found[i], err = f.Contains(ctx, items[i])
		}
		return err
	})
	return measured, errors.Join(err, f.Shared())
}

// onHeap looks batches up in a filter of this process's own.
type onHeap struct {
	filter filter
	bits   *bloom.Filter
}

func (h *onHeap) prepare(context.Context, *subject) (err error) {
	h.bits, err = bloom.New(bloom.Config{Capacity: h.filter.items, ErrorRate: errorRate, Expansion: 2})
	for id := uint64(0); id < h.filter.items && err == nil; id++ {
		_, err = h.bits.Add([]byte(load.Item(id)))
	}
	return err
}

func (h *onHeap) run(_ context.Context, s *subject, _ uint64) (sample, error) {
	return s.meterInProcess(h.filter, func(items [][]byte, found []bool) error {
		h.bits.ContainsAll(items, found)
		return nil
	})
}

// meterInProcess times lookUp on batches, of which half the items are present.
// There are so many that a large filter's lines do not stay in the processor's cache.
func (s *subject) meterInProcess(f filter, lookUp func(items [][]byte, found []bool) error) (sample, error) {
	pool, found := make([][]byte, min(f.items, 2_000_000)), make([]bool, bulk.items)
	for i := range pool {
		pool[i] = []byte(load.Item(rand.Uint64N(2 * f.items)))
	}
	lookUpFor := func(duration time.Duration) (result load.Result, _ error) {
		for start := time.Now(); ; {
			for items := range slices.Chunk(pool, bulk.items) {
				ones, err := countFound(lookUp(items, found), found[:len(items)]...)
				result.Items, result.Ones, result.Elapsed = result.Items+uint64(len(items)), result.Ones+uint64(ones), time.Since(start)
				if err != nil || result.Elapsed >= duration {
					return result, err
				}
			}
		}
	}
	if _, err := lookUpFor(s.duration / 8); err != nil { // maps the pages
		return sample{}, err
	}
	measured, err := s.meter(0.5, func() (load.Result, error) { return lookUpFor(s.duration) })
	measured.clientBound = false // The client is what is measured.
	return measured, err
}
