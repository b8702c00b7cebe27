//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/bench/load"
	"github.com/weir/weir/internal/testing/launch"
)

// batch is the items in a pipeline. Every count of ids is a multiple of it.
const batch = 1000

// trial is one scenario's server, and what has been seen of it.
type trial struct {
	*launch.Server
	plan
	client *redis.Client
	sets   []*set
	notes  []string
	rising bool

	mu      sync.Mutex // also held while the server restarts
	samples []usage
	peak    usage
}

// set is a filter, or many, that has acknowledged the ids from first up to next.
type set struct {
	add, exists string // commands, up to their items
	keys        uint64 // if not 0, ids are dealt out among this many filters
	first, next uint64
}

// try runs a scenario on a new server, and checks its items before and after a kill.
func (s scenario) try(ctx context.Context, p plan, options launch.Options) []row {
	ctx, cancel := context.WithTimeout(ctx, p.timeout+s.length)
	defer cancel()
	server, err := launch.Weir(options)
	if err != nil {
		return []row{{title: s.title, err: err}}
	}
	defer server.Close()
	t := &trial{Server: server, plan: p}
	t.client = redis.NewClient(&redis.Options{Addr: server.Addr, Protocol: 2, ReadTimeout: -1, MaxRetries: -1})
	defer t.client.Close()
	context.AfterFunc(ctx, func() { _ = t.client.Close() }) // which ends the wait for a reply

	var metering sync.WaitGroup
	defer metering.Wait()
	defer cancel()
	metering.Go(func() { t.meter(ctx) })

	if err = s.run(t, ctx); err == nil {
		err = t.verifyAcrossKill(ctx)
	}
	_, errSample := t.sample(ctx)
	t.mu.Lock()
	rows := []row{{s.title, t.peak, t.notes, t.rising, cmp.Or(ctx.Err(), err, errSample)}}
	t.mu.Unlock()
	if s.flush && rows[0].err == nil {
		rows = append(rows, t.flush(ctx))
	}
	return rows
}

func (t *trial) note(format string, args ...any) {
	t.notes = append(t.notes, fmt.Sprintf(format, args...))
}

func (t *trial) do(ctx context.Context, args ...any) error { return t.client.Do(ctx, args...).Err() }

// reserve creates a filter of a family, BF or CF.
func (t *trial) reserve(ctx context.Context, family, key string, capacity uint64) (*set, error) {
	s := t.track(&set{add: family + ".INSERT " + key + " NOCREATE ITEMS", exists: family + ".MEXISTS " + key})
	if family == "CF" {
		return s, t.do(ctx, "CF.RESERVE", key, capacity)
	}
	return s, t.do(ctx, "BF.RESERVE", key, 0.01, capacity)
}

func (t *trial) track(s *set) *set {
	t.sets = append(t.sets, s)
	return s
}

// workload sends each of count ids once.
func (s *set) workload(words string, from, count uint64) load.Workload {
	c := load.Command{Words: words, Items: batch, From: from, Count: count, InOrder: true}
	if s.keys > 0 {
		c.Items, c.Keys, c.IDsPerKey = 1, s.keys, 1
	}
	return load.Workload{Commands: []load.Command{c}, Pipeline: batch / c.Items, Connections: int(min(8, count/batch))}
}

// add gives a set its next ids.
func (t *trial) add(ctx context.Context, s *set, count uint64) error {
	return t.grow(ctx, s, s.workload(s.add, s.next, count))
}

func (t *trial) grow(ctx context.Context, s *set, w load.Workload) error {
	result, err := load.Run(ctx, t.Addr, w)
	s.next += result.Items
	return err
}

// requireOnes fails unless every answer is 1.
func (t *trial) requireOnes(ctx context.Context, w load.Workload) error {
	result, err := load.Run(ctx, t.Addr, w)
	if err == nil && result.Ones != result.Items {
		err = fmt.Errorf("%s: %d of %d acknowledged items read as absent", w.Commands[0].Words, result.Items-result.Ones, result.Items)
	}
	return err
}

// verify looks up every item.
func (t *trial) verify(ctx context.Context) (items uint64, err error) {
	for _, s := range t.sets {
		if err := t.requireOnes(ctx, s.workload(s.exists, s.first, s.next-s.first)); err != nil {
			return 0, err
		}
		items += s.next - s.first
	}
	return items, nil
}

func (t *trial) verifyAcrossKill(ctx context.Context) error {
	if _, err := t.verify(ctx); err != nil {
		return err
	}
	if _, err := t.sample(ctx); err != nil {
		return err
	}
	t.mu.Lock()
	err := t.Restart()
	t.mu.Unlock()
	if err != nil {
		return err
	}
	items, err := t.verify(ctx)
	if err != nil {
		return fmt.Errorf("after a restart: %w", err)
	}
	t.note("%s items found", humanize.Comma(int64(items)))
	return nil
}

// flush empties the server, and waits a while for it to give back memory and disk.
func (t *trial) flush(ctx context.Context) row {
	const patience = 30 * time.Second
	r := row{title: "… then `FLUSHALL`", err: t.do(ctx, "FLUSHALL")}
	began := time.Now()
	for r.err == nil {
		r.usage, r.err = t.sample(ctx)
		if len(r.faults()) == 0 || time.Since(began) > patience {
			break
		}
		time.Sleep(sampleInterval)
	}
	r.notes = []string{fmt.Sprintf("after %.0f s", time.Since(began).Seconds())}
	return r
}
