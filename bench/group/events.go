//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/bench/load"
	"github.com/weir/weir/bench/rig"
)

func (b bench) failover(ctx context.Context) error {
	g, err := b.startVoters(ctx, rig.ServerCore, rig.ServerCore)
	if err != nil {
		return err
	}
	sidecar, err := g.add(ctx, rig.ClientCore, true)
	if err != nil {
		return err
	}
	var gaps []float64
	for kill := range 4 * b.runs {
		i := slices.IndexFunc(g.members, func(s *rig.Server) bool { return says(ctx, s, "group_role:leader") })
		if i < 0 {
			return errors.New("no member leads")
		}
		began := time.Now()
		g.members[i].Kill()
		if err := sidecar.Do(ctx, "BF.ADD", "filter", kill).Err(); err != nil {
			return err
		}
		gaps = append(gaps, time.Since(began).Seconds())
		if err := errors.Join(g.members[i].Restart(), await(ctx, g.members[i], "group_state:current")); err != nil {
			return err
		}
	}
	b.out.Heading(1, "from `kill -9` of the leader", "median", "longest", "target")
	b.out.Row(1, fmt.Sprintf("to the next acknowledged add, %d times", len(gaps)),
		fmt.Sprintf("%.2f s", median(gaps)), fmt.Sprintf("%.2f s", slices.Max(gaps)), rig.Verdict("3 s", slices.Max(gaps) <= 3))
	return nil
}

// join adds a sidecar while a follower takes a steady 1,000 adds and 1,000 absent lookups a second.
func (b bench) join(ctx context.Context) error {
	const capacity, items = 760_000_000, 5_000_000 // enough items to reach every page
	g, err := b.startVoters(ctx, rig.ServerCore, rig.ClientCore)
	if err != nil {
		return err
	}
	leader := g.members[0]
	if err := errors.Join(fill(ctx, "filter", capacity, items, leader), b.rig.Settle(ctx)); err != nil {
		return err
	}
	size, err := leader.Do(ctx, "MEMORY", "USAGE", "filter").Uint64()
	if err != nil {
		return err
	}
	joining, joined := context.WithCancel(ctx)
	defer joined()
	var traffic errgroup.Group
	var timings []load.Timings
	traffic.Go(func() (err error) {
		timings, err = load.Pace(joining, g.members[1].Addr, 1,
			load.Stream{Command: load.Command{Words: "BF.ADD filter", Items: 1, From: items, Count: 1 << 30, InOrder: true}, Interval: time.Millisecond},
			load.Stream{Command: load.Command{Words: "BF.EXISTS filter", Items: 1, From: 1 << 31, Count: 1 << 30}, Interval: time.Millisecond})
		return err
	})
	began := time.Now()
	sidecar, err := g.add(ctx, rig.ClientCore, true)
	took := time.Since(began)
	joined()
	if err := errors.Join(err, traffic.Wait()); err != nil {
		return err
	}
	check := batchedLookups.on("filter", items+timings[0].Items)
	check.Commands[0].InOrder = true
	if result, err := load.Run(ctx, sidecar.Addr, check); err != nil || result.Ones != result.Items {
		return errors.Join(err, fmt.Errorf("the sidecar found %d of %d items", result.Ones, result.Items))
	}
	leaderPeak, errLeader := leader.PeakResidentBytes()
	sidecarPeak, err := sidecar.PeakResidentBytes()
	b.out.Heading(0, "a sidecar joins", "until it is current", "leader's peak memory", "its own", "adds meanwhile, p99", "absent lookups, p99")
	b.out.Row(0, "a filter of "+humanize.Bytes(size), fmt.Sprintf("%.1f s", took.Seconds()), fmt.Sprint(leaderPeak/1e6, " MB"), fmt.Sprint(sidecarPeak/1e6, " MB"),
		millis(timings[0].Quantile(0.99)), millis(timings[1].Quantile(0.99)))
	return errors.Join(errLeader, err)
}

// sidecars gives the leader a core. All the other nodes share one, so only the leader's figures carry over to real hosts.
func (b bench) sidecars(ctx context.Context) error {
	g, err := b.startVoters(ctx, rig.ServerCore, rig.ClientCore)
	if err == nil {
		err = fill(ctx, "filter", 1_000_000, 0, g.members[0])
	}
	if err == nil { // Commands go through the first sidecar, which is to ask for a read-index each time.
		_, err = g.add(ctx, rig.ClientCore, true, "--group-lease", "0")
	}
	if err != nil {
		return err
	}
	b.out.Heading(0, "sidecars", "leader's CPU when idle", "for an entry of 1 item", "of 1,000 items", "for a read-index", "leader's memory")
	for _, count := range []int{1, 10, 30, 100} {
		for len(g.members) < 3+count {
			if _, err := g.add(ctx, rig.ClientCore, true); err != nil {
				return err
			}
		}
		cells, err := b.leadersCosts(ctx, g.members[0], g.members[3])
		if err != nil {
			return err
		}
		b.out.Row(0, append([]string{fmt.Sprint(count)}, cells...)...)
	}
	return nil
}

// leadersCosts sends one command at a time through a sidecar, so that none shares the work of another.
func (b bench) leadersCosts(ctx context.Context, leader, sidecar *rig.Server) (cells []string, _ error) {
	busy := func(work func() error) (used, elapsed time.Duration, _ error) {
		began := time.Now()
		before, errBefore := rig.CPUTime(leader.PID())
		errWork := work()
		after, err := rig.CPUTime(leader.PID())
		return after - before, time.Since(began), errors.Join(errBefore, errWork, err)
	}
	used, elapsed, err := busy(func() error { time.Sleep(3 * b.length); return nil })
	idle := used.Seconds() / elapsed.Seconds()
	cells = append(cells, fmt.Sprintf("%.1f%%", 100*idle))
	for _, s := range []shape{loneAdds, {"", "BF.MADD", 1000, 1, 1}, {"", "BF.EXISTS", 1, 1, 1}} {
		w, result := s.on("filter", 1_000_000), load.Result{}
		w.Duration = 2 * b.length
		if s.verb == "BF.EXISTS" {
			w.Commands[0].From = 1 << 31
		}
		if err == nil {
			used, elapsed, err = busy(func() (err error) { result, err = load.Run(ctx, sidecar.Addr, w); return err })
		}
		cells = append(cells, fmt.Sprintf("%.0f µs", 1e6*(used.Seconds()-idle*elapsed.Seconds())*float64(s.items)/float64(result.Items)))
	}
	if err == nil && !says(ctx, leader, "group_role:leader") {
		err = errors.New("the leader changed")
	}
	resident, errResident := leader.ResidentBytes()
	return append(cells, fmt.Sprint(resident/1e6, " MB")), errors.Join(err, errResident)
}
