//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/weir/weir/bench/load"
	"github.com/weir/weir/bench/rig"
	weirgroup "github.com/weir/weir/group"
)

// distance compares a lone weir with sidecars that are some way from the voters.
func (b bench) distance(ctx context.Context) error {
	const items = 1_000_000
	ctx, stopDelays := context.WithCancel(ctx)
	defer stopDelays()
	lone, errLone := b.rig.Start(rig.Weir)
	g, err := b.startVoters(ctx, rig.ClientCore, rig.ClientCore)
	if err := errors.Join(errLone, err); err != nil {
		return err
	}
	if err := fill(ctx, "filter", items, items, lone, g.members[0]); err != nil {
		return err
	}
	b.out.Heading(0, "absent lookups", "delay each way", "lone weir", "sidecar, `--group-lease 0`", "sidecar", "to lone weir")
	for _, delay := range []time.Duration{time.Millisecond, 20 * time.Millisecond} {
		without, errWithout := g.addFarSidecar(ctx, delay, "--group-lease", "0")
		sidecar, err := g.addFarSidecar(ctx, delay)
		if err := errors.Join(errWithout, err); err != nil {
			return err
		}
		for _, s := range []shape{loneLookups, singleLookups, batchedLookups} {
			asked := func(server *rig.Server) contestant {
				return contestant{Server: server, key: "filter", onlyAbsent: true}
			}
			rates, err := b.race(ctx, s, items, asked(lone), asked(without), asked(sidecar))
			if err != nil {
				return err
			}
			ratio := rates[2] / rates[0]
			b.out.Row(0, s.name, fmt.Sprint(delay.Milliseconds(), " ms"), rate(rates[0]), rate(rates[1]), rate(rates[2]),
				b.out.Judged(fmt.Sprintf("%.2fx", ratio), "0.9x", ratio >= 0.9))
		}
		if err := errors.Join(b.rig.Stop(without), b.rig.Stop(sidecar)); err != nil {
			return err
		}
	}
	return nil
}

// holders measures what a sidecar with a lease costs the writes through other nodes.
func (b bench) holders(ctx context.Context) error {
	g, err := b.startVoters(ctx, rig.ServerCore, rig.ServerCore)
	if err != nil {
		return err
	}
	sidecar, err := g.add(ctx, rig.ClientCore, true)
	if err != nil {
		return err
	}
	if err := fill(ctx, "filter", writtenCapacity, warmItems, g.members[0]); err != nil {
		return err
	}
	if err := b.liveHolder(ctx, g.members[1], sidecar); err != nil {
		return err
	}
	return b.lostHolder(ctx, g.members[1], sidecar)
}

func (b bench) liveHolder(ctx context.Context, writer, sidecar *rig.Server) error {
	b.out.Heading(0, "adds through a follower", "the sidecar is idle", "it holds a lease", "ratio")
	for _, s := range []shape{batchedAdds, singleAdds, loneAdds} {
		idle := contestant{Server: writer, key: "filter", meanwhile: func() (func(), error) {
			return func() {}, await(ctx, sidecar, "group_lease_ms:0")
		}}
		holding := contestant{Server: writer, key: "filter", meanwhile: func() (func(), error) { return keepLease(ctx, sidecar) }}
		rates, err := b.race(ctx, s, allIDs, idle, holding)
		if err != nil {
			return err
		}
		b.out.Row(0, s.name, rate(rates[0]), rate(rates[1]), fmt.Sprintf("%.2fx", rates[1]/rates[0]))
	}
	return nil
}

// keepLease returns once the sidecar holds a lease, and asks it just often enough to renew that until stop.
func keepLease(ctx context.Context, sidecar *rig.Server) (stop func(), _ error) {
	asking, stop := context.WithCancel(ctx)
	go func() {
		for ticks := time.Tick(50 * time.Millisecond); asking.Err() == nil; <-ticks {
			sidecar.Do(asking, "BF.EXISTS", "missing", "item")
		}
	}()
	return stop, awaitUntil(ctx, sidecar, "a lease", func() bool { return !says(ctx, sidecar, "group_lease_ms:0") })
}

func (b bench) lostHolder(ctx context.Context, writer, sidecar *rig.Server) error {
	const lease = weirgroup.DefaultLease
	b.out.Heading(1, "a sidecar with a lease of "+lease.String(), "usual add", "slowest add, median", "longest", "next slowest add, median", "target")
	for _, fault := range []struct {
		name    string
		signal  syscall.Signal
		recover func() error
	}{
		{"is killed", syscall.SIGKILL, func() error { sidecar.Kill(); return sidecar.Restart() }},
		{"is paused", syscall.SIGSTOP, func() error { return sidecar.Signal(syscall.SIGCONT) }},
	} {
		var usual, slowest, next []time.Duration
		for range 2 * b.runs {
			stop, err := keepLease(ctx, sidecar)
			stop()
			if err := errors.Join(err, sidecar.Signal(fault.signal)); err != nil {
				return err
			}
			waits, err := timeAdds(ctx, writer, 5*lease)
			if err := errors.Join(err, fault.recover(), await(ctx, sidecar, "group_state:current")); err != nil {
				return err
			}
			usual, slowest, next = append(usual, median(waits)), append(slowest, waits[len(waits)-1]), append(next, waits[max(0, len(waits)-2)])
		}
		added := median(slowest) - median(usual)
		b.out.Row(1, fault.name, millis(median(usual)), millis(median(slowest)), millis(slices.Max(slowest)), millis(median(next)),
			rig.Verdict("one lease, once", added <= lease && median(next) < lease/4))
	}
	return nil
}

// timeAdds makes one add after another, and returns how long each took, the quickest first.
func timeAdds(ctx context.Context, server *rig.Server, length time.Duration) (waits []time.Duration, _ error) {
	client := server.Client()
	defer client.Close()
	for end := time.Now().Add(length); time.Now().Before(end); {
		began := time.Now()
		if err := client.BFAdd(ctx, "filter", load.Item(uint64(len(waits)))).Err(); err != nil {
			return nil, err
		}
		waits = append(waits, time.Since(began))
	}
	slices.Sort(waits)
	return waits, nil
}
