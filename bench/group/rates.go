//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weir/weir/bench/load"
	"github.com/weir/weir/bench/rig"
)

// shape is a kind of traffic.
type shape struct {
	name, verb                   string
	items, pipeline, connections int
}

var (
	batchedLookups   = shape{"`BF.MEXISTS` of 100, 8 in flight, 8 connections", "BF.MEXISTS", 100, 8, 8}
	pipelinedLookups = shape{"`BF.EXISTS`, pipeline of 64, 50 connections", "BF.EXISTS", 1, 64, 50}
	singleLookups    = shape{"`BF.EXISTS`, no pipeline, 50 connections", "BF.EXISTS", 1, 1, 50}
	loneLookups      = shape{"`BF.EXISTS`, no pipeline, 1 connection", "BF.EXISTS", 1, 1, 1}
	batchedAdds      = shape{"`BF.MADD` of 1000, 8 connections", "BF.MADD", 1000, 1, 8}
	pipelinedAdds    = shape{"`BF.ADD`, pipeline of 64, 50 connections", "BF.ADD", 1, 64, 50}
	singleAdds       = shape{"`BF.ADD`, no pipeline, 50 connections", "BF.ADD", 1, 1, 50}
	loneAdds         = shape{"`BF.ADD`, no pipeline, 1 connection", "BF.ADD", 1, 1, 1}
)

// on draws its items from the first count ids.
func (s shape) on(key string, count uint64) load.Workload {
	return load.Workload{
		Commands: []load.Command{{Words: s.verb + " " + key, Items: s.items, Count: count}},
		Pipeline: s.pipeline, Connections: s.connections,
	}
}

// fill makes a filter that holds the first ids.
func fill(ctx context.Context, key string, capacity, items uint64, servers ...*rig.Server) error {
	for _, server := range servers {
		w := batchedAdds.on(key, items)
		w.Commands[0].InOrder = true
		err := server.Do(ctx, "BF.RESERVE", key, 0.01, capacity).Err()
		if err == nil && items > 0 {
			_, err = load.Run(ctx, server.Addr, w)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A contestant is a server, and how it is spoken to.
type contestant struct {
	*rig.Server
	key      string
	readOnly bool
	then     string
	// onlyAbsent makes its lookups ask for ids that were never added.
	onlyAbsent bool
	// meanwhile, if set, starts what is to go on during each run.
	meanwhile func() (stop func(), _ error)
}

// run returns a rate. Of lookups, half must be found, unless they are all for absent ids.
func (c contestant) run(ctx context.Context, s shape, w load.Workload) (float64, error) {
	least, most := 0.48, 0.53
	if c.onlyAbsent {
		w.Commands[0].From, least, most = 1<<31, 0, 0.02
	}
	if c.meanwhile != nil {
		stop, err := c.meanwhile()
		defer stop()
		if err != nil {
			return 0, err
		}
	}
	result, err := load.Run(ctx, c.Addr, w)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", c.Contender, err)
	}
	// A slow contestant may be asked too few items for a share to mean much.
	if found := float64(result.Ones) / float64(result.Items); strings.HasSuffix(s.verb, "EXISTS") && result.Items > 10_000 && (found < least || found > most) {
		return 0, fmt.Errorf("%s found %.1f%% of the items", c.Contender, 100*found)
	}
	return float64(result.Items) / result.Elapsed.Seconds(), nil
}

// race returns the median rate of each, from runs that alternate.
func (b bench) race(ctx context.Context, s shape, ids uint64, contestants ...contestant) (rates []float64, _ error) {
	samples := make([][]float64, len(contestants))
	for run := range b.runs {
		for i, c := range contestants {
			if err := b.rig.Settle(ctx); err != nil {
				return nil, err
			}
			w := s.on(c.key, ids)
			w.Duration, w.Seed, w.ReadOnly, w.Then = b.length, uint64(run+w.Pipeline*w.Connections*b.runs), c.readOnly, c.then
			sample, err := c.run(ctx, s, w)
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], sample)
		}
	}
	for _, sample := range samples {
		rates = append(rates, median(sample))
	}
	return rates, nil
}

func (b bench) lookups(ctx context.Context) error {
	lone, errLone := b.rig.Start(rig.Weir)
	peer, errPeer := b.rig.Start(rig.RedisBloom)
	g, err := b.startVoters(ctx, rig.ClientCore, rig.ClientCore)
	if err := errors.Join(errLone, errPeer, err); err != nil {
		return err
	}
	sidecar, err := g.add(ctx, rig.ServerCore, true)
	if err != nil {
		return err
	}
	b.out.Heading(0, "lookups, half of them absent", "lone weir", "sidecar, `READONLY`", "to lone weir", "sidecar", "lone RedisBloom", "to RedisBloom")
	for _, millions := range []uint64{1, 100} {
		key, items := fmt.Sprint("filter", millions), millions*1_000_000
		if err := fill(ctx, key, items, items, lone, peer, sidecar); err != nil {
			return err
		}
		for _, s := range []shape{batchedLookups, pipelinedLookups, singleLookups} {
			rates, err := b.race(ctx, s, 2*items, contestant{Server: lone, key: key},
				contestant{Server: sidecar, key: key, readOnly: true}, contestant{Server: sidecar, key: key}, contestant{Server: peer, key: key})
			if err != nil {
				return err
			}
			stale, fresh := rates[1]/rates[0], rates[2]/rates[3]
			verdict := fmt.Sprintf("%.2fx", fresh)
			if s == batchedLookups {
				verdict = b.out.Judged(verdict, "above 1x", fresh > 1)
			}
			b.out.Row(0, fmt.Sprintf("%s, %dM items", s.name, millions), rate(rates[0]), rate(rates[1]),
				b.out.Judged(fmt.Sprintf("%.2fx", stale), "0.9x", stale >= 0.9), rate(rates[2]), rate(rates[3]), verdict)
		}
	}
	return nil
}

const (
	writtenCapacity = 100_000_000
	// warmItems reach every page, so that no run pays for the first touch of a filter's memory.
	warmItems = 1_000_000
	allIDs    = 1<<32 - 1
)

// writes puts all three nodes of each side on one core.
func (b bench) writes(ctx context.Context) error {
	primary, errPeer := b.startReplicatedRedis(ctx)
	g, err := b.startVoters(ctx, rig.ServerCore, rig.ServerCore)
	if err := errors.Join(errPeer, err); err != nil {
		return err
	}
	b.out.Heading(0, "adds, capacity 100M", "weir's leader", "a follower", "Redis, `WAIT 1 0`", "Redis, `WAITAOF 1 1 0`", "leader to `WAIT`")
	// Each contestant has a key, as Redis neither logs nor replicates an add that answers 0.
	contestants := []contestant{
		{Server: g.members[0], key: "a"}, {Server: g.members[1], key: "b"},
		{Server: primary, key: "a", then: "WAIT 1 0"}, {Server: primary, key: "b", then: "WAITAOF 1 1 0"},
	}
	for _, c := range contestants {
		if err := fill(ctx, c.key, writtenCapacity, warmItems, c.Server); err != nil {
			return err
		}
	}
	for _, s := range []shape{batchedAdds, pipelinedAdds, singleAdds, loneAdds} {
		rates, err := b.race(ctx, s, allIDs, contestants...)
		if err != nil {
			return err
		}
		b.out.Row(0, s.name, rate(rates[0]), rate(rates[1]), rate(rates[2]), rate(rates[3]), fmt.Sprintf("%.2fx", rates[0]/rates[2]))
	}
	return nil
}
