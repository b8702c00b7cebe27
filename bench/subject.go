//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"time"

	"github.com/weir/weir/bench/load"
	"github.com/weir/weir/bench/rig"
)

const (
	fillBatch = 1000
	errorRate = 0.01
)

// filter describes a filter, or many, that holds the ids from 0 up to items when full.
type filter struct {
	family, key string
	items       uint64
	reserved    bool   // for exactly that many; otherwise the first add creates it
	keys        uint64 // if set, the items are spread over this many filters
}

func (f filter) String() string {
	switch {
	case f.keys > 0:
		return count(f.keys) + " filters"
	case f.reserved:
		return count(f.items) + " items"
	}
	return count(f.items) + " items, never reserved"
}

// command draws ids at random from the range that starts at from.
func (f filter) command(name string, items int, from, ids uint64) load.Command {
	c := load.Command{Words: name + " " + f.key, Items: items, From: from, Count: ids}
	if f.keys > 0 {
		c.Keys, c.IDsPerKey = f.keys, f.items/f.keys
	}
	return c
}

// filler adds the ids from one up to another.
func (f filter) filler(from, to uint64) load.Workload {
	c := inOrder(f.command("BF.MADD", fillBatch, from, to-from))
	if f.family == "CF" {
		c.Words = "CF.INSERT " + f.key + " ITEMS"
	}
	if f.keys > 0 {
		c.Items = int(c.IDsPerKey)
	}
	return shape{pipeline: fillBatch / c.Items, connections: 8}.workload(0, c)
}

func inOrder(c load.Command) load.Command {
	c.InOrder = true
	return c
}

// shape is how commands reach the server.
type shape struct{ items, pipeline, connections int }

func (s shape) String() string {
	switch {
	case s.items > 1:
		return fmt.Sprintf(" of %d, %d in flight, %d connections", s.items, s.pipeline, s.connections)
	case s.pipeline > 1:
		return fmt.Sprintf(", pipeline of %d, %d connections", s.pipeline, s.connections)
	}
	return fmt.Sprintf(", no pipeline, %d connections", s.connections)
}

func (s shape) workload(duration time.Duration, commands ...load.Command) load.Workload {
	return load.Workload{Commands: commands, Pipeline: s.pipeline, Connections: s.connections, Duration: duration, Seed: rand.Uint64()}
}

// subject is a server, and how far each of its filters is filled.
type subject struct {
	*rig.Server
	plan
	filled map[string]uint64
}

// fill creates a filter if need be, and has it hold at least the ids below upTo.
func (s *subject) fill(ctx context.Context, f filter, upTo uint64) error {
	from, exists := s.filled[f.key]
	if !exists && f.reserved {
		reserve := []any{"BF.RESERVE", f.key, errorRate, f.items}
		if f.family == "CF" {
			reserve = []any{"CF.RESERVE", f.key, f.items}
		}
		if err := s.Do(ctx, reserve...).Err(); err != nil {
			return err
		}
	}
	s.filled[f.key] = max(from, upTo)
	if from >= upTo {
		return nil
	}
	_, err := s.drive(ctx, f.filler(from, upTo), 1)
	return err
}

// requirePresent fails if any answer to the workload is not 1.
func (s *subject) requirePresent(ctx context.Context, w load.Workload) error {
	result, err := load.Run(ctx, s.Addr, w)
	if err == nil && result.Ones != result.Items {
		err = fmt.Errorf("%d false negatives in %d lookups", result.Items-result.Ones, result.Items)
	}
	return err
}

// drive times a workload, and checks that about the given share of its answers are 1.
func (s *subject) drive(ctx context.Context, w load.Workload, ones float64) (sample, error) {
	serverBefore, clientBefore, errBefore := s.cpuTimes()
	result, err := load.Run(ctx, s.Addr, w)
	server, client, errAfter := s.cpuTimes()
	if err := errors.Join(err, errBefore, errAfter); err != nil {
		return sample{}, err
	}
	server, client = server-serverBefore, client-clientBefore

	items := float64(result.Items)
	const falsePositives = 0.02
	if share, noise := float64(result.Ones)/items, 3/math.Sqrt(items); math.Abs(share-ones) > falsePositives+noise {
		return sample{}, fmt.Errorf("%.1f%% of answers were 1, not about %.0f%%", 100*share, 100*ones)
	}
	return sample{
		value:       items / result.Elapsed.Seconds(),
		cpuPerItem:  float64(server) / items,
		p99:         result.P99,
		clientBound: client > server && client > result.Elapsed*9/10,
	}, nil
}

func (s *subject) cpuTimes() (server, client time.Duration, err error) {
	server, errServer := rig.CPUTime(s.PID())
	client, errClient := rig.CPUTime(os.Getpid())
	return server, client, errors.Join(errServer, errClient)
}
