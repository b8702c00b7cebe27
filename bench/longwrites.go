//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/bench/load"
)

const longestBystanderWait = 25 * time.Millisecond

func (p plan) longWriteRows() (rows []*row) {
	million := p.size(1e6)
	size := func(megabytes uint64) string { return humanize.Bytes(megabytes * million) }
	for _, w := range []struct {
		name  string
		write longWrite
	}{
		{"`CF.COMPACT` of " + size(126), compacting{15 * million}},
		{"a `CF.DEL` that compacts an imported filter of at least " + size(126), compactingImported{63 * million}},
		{"`COPY` of " + size(1000), copying{stalls{thousandth: million}}},
		{"the expiry of " + count(million) + " keys", expiring{million}},
		{"`FLUSHALL` of " + count(million) + " keys and " + size(1000), flushing{million, stalls{thousandth: million}}},
	} {
		rows = append(rows, &row{
			name: "longest lookup on another key during " + w.name,
			work: bystander{w.write}, reference: bystander{noWrite{}}, against: "weir at rest",
			unit: latency, goal: target{seconds: longestBystanderWait.Seconds()}, ownServers: true,
		})
	}
	return rows
}

// longWrite is one log entry that takes long to apply.
type longWrite interface {
	// arrange fills an empty server, and returns a function that does the write and checks its effect.
	arrange(ctx context.Context, s *subject) (write func() error, err error)
}

// bystander finds the longest of steady lookups on a small filter, during a long write to other keys.
type bystander struct{ longWrite }

func (bystander) prepare(context.Context, *subject) error { return nil }

func (b bystander) run(ctx context.Context, s *subject, number uint64) (sample, error) {
	other := filter{family: "BF", key: "other", items: fillBatch, reserved: true}
	clear(s.filled)
	if err := cmp.Or(s.Do(ctx, "FLUSHALL").Err(), s.fill(ctx, other, other.items)); err != nil {
		return sample{}, err
	}
	write, err := b.arrange(ctx, s)
	if err != nil {
		return sample{}, err
	}
	timings, err := paceDuring(ctx, s, number, write,
		load.Stream{Command: other.command("BF.EXISTS", 1, 0, other.items), Interval: lookupInterval})
	if err != nil {
		return sample{}, err
	}
	lookups := timings[0]
	if _, flushed := b.longWrite.(flushing); !flushed && lookups.Ones != lookups.Items {
		return sample{}, fmt.Errorf("%d false negatives in %d lookups", lookups.Items-lookups.Ones, lookups.Items)
	}
	return sample{value: lookups.Quantile(1).Seconds(), p99: lookups.Quantile(0.99)}, nil
}

// settle leaves no snapshot of the arrangements to overlap with the write.
func settle(ctx context.Context, s *subject) error {
	return cmp.Or(s.Do(ctx, "SAVE").Err(), s.rig.Settle(ctx))
}

// noWrite is the reference.
type noWrite struct{}

func (noWrite) arrange(context.Context, *subject) (func() error, error) {
	return func() error {
		time.Sleep(watchTime)
		return nil
	}, nil
}

// compacting moves half a table's items into an older table, where deletes have made room.
type compacting struct{ capacity uint64 }

func (c compacting) arrange(ctx context.Context, s *subject) (func() error, error) {
	f := filter{family: "CF", key: "compacted"}
	err := cmp.Or(
		s.Do(ctx, "CF.RESERVE", f.key, c.capacity, "EXPANSION", 1).Err(),
		s.fill(ctx, f, wholeBatches(c.capacity*3/2)),
		s.deleteFirst(ctx, f, wholeBatches(c.capacity*3/4)),
		settle(ctx, s))
	return func() error {
		before, errBefore := s.Do(ctx, "MEMORY", "USAGE", f.key).Uint64()
		errCompact := s.Do(ctx, "CF.COMPACT", f.key).Err()
		after, errAfter := s.Do(ctx, "MEMORY", "USAGE", f.key).Uint64()
		err := errors.Join(errBefore, errCompact, errAfter)
		if err == nil && after >= before {
			err = errors.New("the compaction freed nothing")
		}
		return err
	}, err
}

// deleteFirst deletes the ids below upTo from a cuckoo filter.
func (s *subject) deleteFirst(ctx context.Context, f filter, upTo uint64) error {
	_, err := s.drive(ctx, shape{pipeline: fillBatch, connections: 1}.workload(0, inOrder(f.command("CF.DEL", 1, 0, upTo))), 1)
	return err
}

// compactingImported has two tables. It compacts by itself once its deletes pass a tenth of the items that are left.
type compactingImported struct{ tableSlots uint64 }

func (c compactingImported) arrange(ctx context.Context, s *subject) (func() error, error) {
	const tables = 2
	f := filter{family: "CF", key: "imported"}
	fields, size := emptyCuckooHeader(c.tableSlots, tables)
	harmless := wholeBatches(c.tableSlots / 60) // so many deletes stop just short
	err := cmp.Or(
		s.loadEmpty(ctx, f, fields, tables, size),
		s.fill(ctx, f, 11*harmless),
		s.deleteFirst(ctx, f, harmless),
		settle(ctx, s))
	return func() error {
		last := inOrder(f.command("CF.DEL", 1, harmless, 1))
		errDelete := s.requirePresent(ctx, shape{pipeline: 1, connections: 1}.workload(0, last))
		client := s.Client()
		defer client.Close()
		info, errInfo := client.CFInfo(ctx, f.key).Result()
		err := errors.Join(errDelete, errInfo)
		if err == nil && info.NumItemsDeleted != 0 {
			err = errors.New("the last delete did not compact the filter")
		}
		return err
	}, err
}

// copying copies the large filter of the other stalls.
type copying struct{ large stalls }

func (c copying) arrange(ctx context.Context, s *subject) (func() error, error) {
	f := c.large.filter()
	err := cmp.Or(s.fill(ctx, f, c.large.held()), c.large.checkSize(ctx, s), settle(ctx, s))
	return func() error { return s.Do(ctx, "COPY", f.key, "twin").Err() }, err
}

// expiring gives many keys the same deadline.
type expiring struct{ keys uint64 }

func (e expiring) arrange(ctx context.Context, s *subject) (func() error, error) {
	began := time.Now()
	if err := cmp.Or(s.reserveCrowd(ctx, e.keys), settle(ctx, s)); err != nil {
		return nil, err
	}
	// Setting the deadlines takes no longer than making the keys did.
	deadline := time.Now().Add(2*time.Since(began) + time.Second)
	err := cmp.Or(
		s.eachOfCrowd(ctx, e.keys, func(p redis.Pipeliner, key string) { p.PExpireAt(ctx, key, deadline) }),
		settle(ctx, s))
	const lead = 100 * time.Millisecond
	if err == nil && time.Until(deadline) < lead {
		err = errors.New("the keys expired before the lookups could start")
	}
	time.Sleep(time.Until(deadline) - lead)
	return func() error {
		for {
			time.Sleep(lead)
			if keys, err := s.Do(ctx, "DBSIZE").Uint64(); err != nil || keys == 1 {
				return err
			}
		}
	}, err
}

// flushing removes many small filters and a large one. The key that is looked up goes with them.
type flushing struct {
	keys  uint64
	large stalls
}

func (f flushing) arrange(ctx context.Context, s *subject) (func() error, error) {
	err := cmp.Or(s.reserveCrowd(ctx, f.keys), s.fill(ctx, f.large.filter(), f.large.held()), settle(ctx, s))
	return func() error { return s.Do(ctx, "FLUSHALL").Err() }, err
}

func (s *subject) reserveCrowd(ctx context.Context, keys uint64) error {
	return s.eachOfCrowd(ctx, keys, func(p redis.Pipeliner, key string) { p.BFReserve(ctx, key, errorRate, 100) })
}

// eachOfCrowd sends one command for each of many keys.
func (s *subject) eachOfCrowd(ctx context.Context, keys uint64, queue func(p redis.Pipeliner, key string)) error {
	client := s.Client()
	defer client.Close()
	for from := uint64(0); from < keys; from += fillBatch {
		p := client.Pipeline()
		for key := from; key < from+fillBatch; key++ {
			queue(p, fmt.Sprint("crowd:", key))
		}
		if _, err := p.Exec(ctx); err != nil {
			return err
		}
	}
	return nil
}
