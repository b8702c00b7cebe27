//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/bench/load"
	"github.com/weir/weir/bench/rig"
)

// The soak goes in rounds. What they add is matched by what expires, is
// deleted or is rebuilt away, or was reserved at the start.
const (
	roundInterval = 250 * time.Millisecond
	// In each round:
	soakAdds     = 10 * batch
	briefFilters = 100
	// The items that the cuckoo filter keeps, and that a rebuild's source has:
	windowItems = 500_000
	// In the whole soak:
	rebuilds, snapshots, lifetimes = 40, 25, 20
)

type soak struct {
	*trial
	growing, sliding, rebuilt *set
	expiringFilters           uint64
}

// periodicTask is done every so often. With no interval, that is in every round.
type periodicTask struct {
	name     string
	interval time.Duration
	do       func(context.Context) error
	done     int
}

func (t *trial) soak(ctx context.Context) error {
	s := &soak{trial: t}
	if err := s.prepare(ctx); err != nil {
		return err
	}
	tasks := []*periodicTask{
		{name: "rounds", do: s.round},
		{name: "rebuilds", interval: t.duration / rebuilds, do: s.rebuild},
		{name: "snapshots asked for", interval: t.duration / snapshots, do: func(ctx context.Context) error { return t.do(ctx, "BGSAVE") }},
	}
	if err := s.repeat(ctx, tasks); err != nil {
		return err
	}
	for _, c := range tasks {
		t.note("%d %s", c.done, c.name)
	}
	t.mu.Lock()
	early, late := quarterPeaks(t.samples)
	t.mu.Unlock()
	t.note("from the second quarter to the last, memory went from %s to %s and disk from %s to %s",
		megabytes(early.resident), megabytes(late.resident), megabytes(early.disk), megabytes(late.disk))
	t.rising = !stoppedGrowing(early, late)
	return nil
}

func (s *soak) prepare(ctx context.Context) error {
	window := s.count(windowItems)
	var errs [3]error
	s.growing, errs[0] = s.reserve(ctx, "BF", "growing", uint64(s.duration/roundInterval+1)*s.count(soakAdds))
	s.sliding, errs[1] = s.reserve(ctx, "CF", "sliding", 2*window)
	s.rebuilt, errs[2] = s.reserve(ctx, "BF", "rebuilt", 2*window)
	return cmp.Or(errors.Join(errs[:]...), s.add(ctx, s.sliding, window), s.add(ctx, s.rebuilt, window))
}

// repeat does the tasks until the time is up, resting to stay within the share of a core.
func (s *soak) repeat(ctx context.Context, tasks []*periodicTask) error {
	began := time.Now()
	cpuBefore, err := s.cpuTime()
	for ticks := time.Tick(roundInterval); err == nil && time.Since(began) < s.duration; <-ticks {
		var cpu time.Duration
		cpu, err = s.cpuTime()
		if (cpu - cpuBefore).Seconds() > s.cpu*time.Since(began).Seconds() {
			continue
		}
		for _, c := range tasks {
			if err == nil && time.Since(began) >= time.Duration(c.done)*c.interval {
				err = c.do(ctx)
				c.done++
			}
		}
	}
	return err
}

func (s *soak) cpuTime() (time.Duration, error) {
	server, errServer := rig.CPUTime(s.PID())
	client, errClient := rig.CPUTime(os.Getpid())
	return server + client, errors.Join(errServer, errClient)
}

func (s *soak) round(ctx context.Context) error {
	return cmp.Or(s.add(ctx, s.growing, s.count(soakAdds)), s.add(ctx, s.rebuilt, batch), s.replaceOldest(ctx), s.addExpiringFilters(ctx))
}

// replaceOldest adds new items to the cuckoo filter, and deletes as many of its oldest.
func (s *soak) replaceOldest(ctx context.Context) error {
	deletes := s.sliding.workload("CF.DEL sliding", s.sliding.first, batch)
	deletes.Commands[0].Items, deletes.Pipeline = 1, batch
	s.sliding.first += batch
	return cmp.Or(s.requireOnes(ctx, deletes), s.add(ctx, s.sliding, batch))
}

// addExpiringFilters makes filters that expire.
func (s *soak) addExpiringFilters(ctx context.Context) error {
	var lookups []*redis.BoolCmd
	_, err := s.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for range briefFilters {
			s.expiringFilters++
			key, item := fmt.Sprint("expiring:", s.expiringFilters), load.Item(s.expiringFilters)
			pipe.BFAdd(ctx, key, item)
			lookups = append(lookups, pipe.BFExists(ctx, key, item))
			pipe.PExpire(ctx, key, s.duration/lifetimes)
		}
		return nil
	})
	for _, lookup := range lookups {
		if err == nil && !lookup.Val() {
			err = fmt.Errorf("%v read as absent", lookup.Args())
		}
	}
	return err
}

// rebuild leaves a filter with only its latest items, and those added meanwhile.
func (s *soak) rebuild(ctx context.Context) error {
	window := s.count(windowItems)
	first := s.rebuilt.next - window
	err := s.do(ctx, "BF.REBUILD", "rebuilt", "BEGIN", "soak", "CAPACITY", 2*window)
	for offset := uint64(0); offset < window && err == nil; offset += batch {
		err = s.do(ctx, appendItems([]any{"BF.REBUILD", "rebuilt", "ADD", "soak", offset}, first+offset, batch)...)
	}
	if err = cmp.Or(err, s.add(ctx, s.rebuilt, batch)); err != nil {
		return err
	}
	if err := s.do(ctx, "BF.REBUILD", "rebuilt", "COMMIT", "soak", window, "FORCE"); err != nil {
		return err
	}
	s.rebuilt.first = first
	return s.requireOnes(ctx, s.rebuilt.workload(s.rebuilt.exists, first, s.rebuilt.next-first))
}

// quarterPeaks leaves out the first quarter, in which the server warms up.
func quarterPeaks(samples []usage) (second, last usage) {
	n := len(samples)
	return peak(samples[n/4 : n/2]), peak(samples[n*3/4:])
}

// stoppedGrowing allows 5%, and the one memtable by which any two peaks may differ.
func stoppedGrowing(early, late usage) bool {
	near := func(early, late int64) bool { return late <= early+early/20+16<<20 }
	return near(early.resident, late.resident) && near(early.disk, late.disk)
}
