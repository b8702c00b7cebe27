//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"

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
	reserved    bool    // for exactly that many; otherwise the first add creates it
	keys        uint64  // if set, the items are spread over this many filters
	lengths     []int   // of the items; by default 16
	errorRate   float64 // by default 1%
	folds       bool    // it is reserved with FOLD, which only weir has
	imported    bool    // weir gets it from RedisBloom's dump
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
	c := load.Command{Words: name + " " + f.key, Items: items, From: from, Count: ids, Lengths: f.lengths}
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
type shape struct {
	items, pipeline, connections int
	resp3, transaction           bool
}

func (s shape) String() string {
	switch {
	case s.connections == 1:
		return ", no pipeline, 1 connection"
	case s.items > 1:
		return fmt.Sprintf(" of %d, %d in flight, %d connections", s.items, s.pipeline, s.connections)
	case s.pipeline > 1:
		return fmt.Sprintf(", pipeline of %d, %d connections", s.pipeline, s.connections)
	}
	return fmt.Sprintf(", no pipeline, %d connections", s.connections)
}

func (s shape) workload(duration time.Duration, commands ...load.Command) load.Workload {
	return load.Workload{
		Commands: commands, Pipeline: s.pipeline, Connections: s.connections, Duration: duration, Seed: rand.Uint64(),
		RESP3: s.resp3, Transaction: s.transaction,
	}
}

// subject is a server, and how far each of its filters is filled.
type subject struct {
	*rig.Server
	plan
	rig    *rig.Rig
	filled map[string]uint64
	source *subject // a server that it copies from, if any
}

func newSubject(servers *rig.Rig, p plan, b build, transport rig.Transport) (*subject, error) {
	server, err := servers.StartWith(b.contender, rig.Placement{Transport: transport, Program: b.program})
	return &subject{Server: server, plan: p, rig: servers, filled: map[string]uint64{}}, err
}

// startSource starts a server that lasts until the row ends.
func (s *subject) startSource(contender rig.Contender) (err error) {
	s.source, err = newSubject(s.rig, s.plan, build{contender: contender}, rig.TCP)
	return err
}

// fill creates a filter if need be, and has it hold at least the ids below upTo.
func (s *subject) fill(ctx context.Context, f filter, upTo uint64) error {
	from, exists := s.filled[f.key]
	if !exists && f.imported && s.Contender == rig.Weir {
		return s.importFilter(ctx, f, upTo)
	}
	if !exists && f.reserved {
		reserve := []any{"BF.RESERVE", f.key, cmp.Or(f.errorRate, errorRate), f.items}
		if f.family == "CF" {
			reserve = []any{"CF.RESERVE", f.key, f.items}
		}
		if f.folds {
			reserve = append(reserve, "FOLD")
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

// importFilter fills a filter in RedisBloom, and copies it here. A comparison of two weirs imports an empty one, and fills that.
func (s *subject) importFilter(ctx context.Context, f filter, upTo uint64) error {
	if s.otherWeir != "" {
		if err := s.importEmpty(ctx, f); err != nil {
			return err
		}
		s.filled[f.key] = 0
		return s.fill(ctx, f, upTo)
	}
	if err := s.startSource(rig.RedisBloom); err != nil {
		return err
	}
	err := s.source.fill(ctx, f, upTo)
	s.filled[f.key] = upTo
	for iterator := any(0); err == nil; {
		var chunk []any
		if chunk, err = s.source.Do(ctx, f.family+".SCANDUMP", f.key, iterator).Slice(); err != nil || chunk[0] == int64(0) {
			break
		}
		iterator = chunk[0]
		err = s.Do(ctx, f.family+".LOADCHUNK", f.key, iterator, chunk[1]).Err()
	}
	return err
}

func (s *subject) drop(ctx context.Context, key string) error {
	delete(s.filled, key)
	return s.Do(ctx, "DEL", key).Err()
}

func (s *subject) send(ctx context.Context, w load.Workload) (load.Result, error) {
	w.TLS = s.TLS
	return load.Run(ctx, cmp.Or(s.Socket, s.Addr), w)
}

// requirePresent fails if any answer to the workload is not 1.
func (s *subject) requirePresent(ctx context.Context, w load.Workload) error {
	result, err := s.send(ctx, w)
	if err == nil && result.Ones != result.Items {
		err = fmt.Errorf("%d false negatives in %d lookups", result.Items-result.Ones, result.Items)
	}
	return err
}

// drive times a workload, and checks that about the given share of its answers are 1.
func (s *subject) drive(ctx context.Context, w load.Workload, ones float64) (sample, error) {
	return s.meter(ones, func() (load.Result, error) { return s.send(ctx, w) })
}

// unchecked stands for a share of ones that cannot be foretold.
const unchecked = -1

// meter is drive for any client.
func (s *subject) meter(ones float64, run func() (load.Result, error)) (sample, error) {
	serverBefore, clientBefore, errBefore := s.cpuTimes()
	result, err := run()
	server, client, errAfter := s.cpuTimes()
	if err := errors.Join(err, errBefore, errAfter); err != nil {
		return sample{}, err
	}
	server, client = server-serverBefore, client-clientBefore

	items := float64(result.Items)
	const falsePositives = 0.02
	if share, noise := float64(result.Ones)/items, 3/math.Sqrt(items); ones != unchecked && math.Abs(share-ones) > falsePositives+noise {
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
	var children unix.Rusage // a client may be a program
	errChildren := unix.Getrusage(unix.RUSAGE_CHILDREN, &children)
	client += time.Duration(children.Utime.Nano() + children.Stime.Nano())
	return server, client, errors.Join(errServer, errClient, errChildren)
}
