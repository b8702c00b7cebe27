//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/bench/load"
	"github.com/weir/weir/bench/rig"
	keyspace "github.com/weir/weir/filter"
	"github.com/weir/weir/filter/dump"
)

// In these rows weir has a filter with a window, and RedisBloom two plain ones in rotation, which
// are both asked in one pipeline. Each has had its capacity a window, for a little over one window.

const benchWindow = 24 * time.Hour

func windowRows(small, large filter) []*row {
	lookups := func(f filter) *row {
		return &row{name: fmt.Sprintf("window: `BF.MEXISTS`%s, %s", batches, f), work: windowLookups{recentItems{f.items}}, goal: times(3)}
	}
	return []*row{
		lookups(small),
		lookups(large),
		writeRow("window: de-duplicating `BF.MADD`", bulk, large, windowAdds{recentItems{large.items}}, 3),
	}
}

// recentItems is what a server knows of the last window's items.
type recentItems struct{ capacity uint64 }

// held is the ids that have been added. They fill five of weir's layers, and have begun the sixth.
func (r recentItems) held() uint64 { return wholeBatches(r.capacity*106/100 + fillBatch - 1) }

func (r recentItems) filter(role string) filter {
	return filter{family: "BF", key: fmt.Sprint(role, r.capacity), items: r.capacity, reserved: true}
}

func (r recentItems) prepare(ctx context.Context, s *subject) error {
	current := r.filter("current")
	if s.Contender == rig.Weir {
		return r.loadWindow(ctx, s, current.key)
	}
	if err := cmp.Or(s.fill(ctx, r.filter("previous"), r.capacity), s.fill(ctx, current, 0)); err != nil {
		return err
	}
	_, err := s.send(ctx, current.filler(r.capacity, r.held()))
	return err
}

// drive sends a command to the current filter, and on RedisBloom asks the previous one for the same ids. It counts each id once.
func (r recentItems) drive(ctx context.Context, s *subject, shape shape, current load.Command, ones float64) (sample, error) {
	if s.Contender == rig.Weir {
		return s.drive(ctx, shape.workload(s.duration, current), ones)
	}
	previous := current
	previous.Words, previous.SameIDs = "BF.MEXISTS "+r.filter("previous").key, !current.InOrder
	shape.pipeline *= 2
	return s.meter(ones, func() (load.Result, error) {
		result, err := s.send(ctx, shape.workload(s.duration, current, previous))
		result.Items /= 2
		return result, err
	})
}

// loadWindow fills a window in this process, on a clock that runs through the past day, and loads its dump into weir.
func (r recentItems) loadWindow(ctx context.Context, s *subject, key string) error {
	log, end := new(instantLog), time.Now()
	var id uint64
	log.keyspace = keyspace.New(log, math.MaxInt64, func() time.Time {
		return end.Add(-time.Duration(float64(benchWindow) * float64(r.held()-id) / float64(r.capacity)))
	})
	defer log.keyspace.Close()
	add := &keyspace.Add{
		Key: keyspace.Key{Name: key}, Items: make([][]byte, fillBatch),
		Settings: keyspace.Settings{Capacity: r.capacity, ErrorRate: errorRate, Expansion: 2, Window: benchWindow},
	}
	for ; id < r.held(); id += fillBatch {
		for i := range add.Items {
			add.Items[i] = append(add.Items[i][:0], load.Item(id+uint64(i))...)
		}
		if _, err := log.keyspace.Do(add); err != nil {
			return err
		}
	}
	var cursors dump.Cursors
	var cursor dump.Cursor
	for request := (dump.Request{Name: []byte(key)}); ; {
		var chunk dump.Chunk
		var err error
		log.keyspace.Read(func(v keyspace.View) { chunk, err = cursors.Next(v, request, &cursor) })
		if err != nil || chunk.Iterator == 0 {
			return err
		}
		if err := s.Do(ctx, "BF.LOADCHUNK", key, chunk.Iterator, chunk.Data).Err(); err != nil {
			return err
		}
		request.Iterator = chunk.Iterator
	}
}

// instantLog applies each entry, and stores nothing.
type instantLog struct {
	keyspace.Log
	keyspace *keyspace.Keyspace
}

func (l *instantLog) Append(entry *keyspace.Entry, observe func(*keyspace.Tx)) error {
	l.keyspace.Apply(l.keyspace.Index()+1, entry, observe)
	return nil
}

// windowLookups asks about ids of which half are present.
type windowLookups struct{ recentItems }

func (w windowLookups) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	return w.drive(ctx, s, batches, w.filter("current").command("BF.MEXISTS", batches.items, 0, 2*w.held()), 0.5)
}

// windowAdds adds new items, each of which must be looked for among all the earlier ones. They stay within weir's newest layer.
type windowAdds struct{ recentItems }

func (w windowAdds) prepare(ctx context.Context, s *subject) error {
	if err := w.recentItems.prepare(ctx, s); err != nil {
		return err
	}
	return warmUp(ctx, w, s)
}

func (w windowAdds) run(ctx context.Context, s *subject, number uint64) (sample, error) {
	from, ids := s.share(w.capacity/5, number)
	return w.drive(ctx, s, bulk, inOrder(w.filter("current").command("BF.MADD", bulk.items, w.held()+from, ids)), 1)
}
