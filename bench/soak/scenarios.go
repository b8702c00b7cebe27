//go:build linux

package main

import (
	"cmp"
	"context"
	"time"

	"github.com/dustin/go-humanize"
)

// plan is how large the scenarios are.
type plan struct {
	shrink            uint64
	duration, timeout time.Duration
	cpu               float64
}

// count shrinks a number, to whole batches.
func (p plan) count(full uint64) uint64 { return max(full/p.shrink/batch, 1) * batch }

type scenario struct {
	name, title string
	run         func(*trial, context.Context) error
	length      time.Duration // if it runs by the clock
	flush       bool          // afterwards, to see the memory come back
}

const (
	smallFilters    = 1_000_000
	hugeItems       = 1_000_000_000
	idleConnections = 10_000
)

func (p plan) scenarios() []scenario {
	count := func(full uint64) string { return humanize.Comma(int64(p.count(full))) }
	return []scenario{
		{name: "bloom", title: count(smallFilters) + " small Bloom filters", run: manyFilters("BF"), flush: true},
		{name: "cuckoo", title: count(smallFilters) + " small cuckoo filters", run: manyFilters("CF"), flush: true},
		{name: "billion", title: count(hugeItems) + " items in a filter", run: (*trial).hugeFilter, flush: true},
		{name: "soak", title: "soak of " + p.duration.String(), run: (*trial).soak, length: p.duration},
		{name: "idle", title: count(idleConnections) + " idle connections beside 50 busy", run: (*trial).idle},
		{name: "deaf", title: "a client that never reads", run: (*trial).neverReading},
	}
}

// manyFilters makes filters of capacity 100, and snapshots them all at once while adds go on.
func manyFilters(family string) func(*trial, context.Context) error {
	return func(t *trial, ctx context.Context) error {
		keys := t.count(smallFilters)
		s := t.track(&set{add: family + ".INSERT small: CAPACITY 100 ITEMS", exists: family + ".MEXISTS small:", keys: keys})
		if err := t.add(ctx, s, keys); err != nil {
			return err
		}
		saved := make(chan error)
		go func() { saved <- t.do(ctx, "SAVE") }()
		err := t.add(ctx, s, 2*keys)
		return cmp.Or(err, <-saved)
	}
}

func (t *trial) hugeFilter(ctx context.Context) error {
	s, err := t.reserve(ctx, "BF", "giant", t.count(hugeItems))
	if err != nil {
		return err
	}
	return t.add(ctx, s, t.count(hugeItems))
}
