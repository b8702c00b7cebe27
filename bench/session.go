//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weir/weir/bench/rig"
)

// sample is what one run measured.
type sample struct {
	value       float64 // in the row's unit
	cpuPerItem  float64 // the server's, in nanoseconds
	p99         time.Duration
	clientBound bool
}

// session measures rows.
type session struct {
	plan     plan
	rig      *rig.Rig
	progress io.Writer
	shared   map[rig.Contender]*subject
}

func (s *session) measureAll(ctx context.Context, rows []*row) error {
	start := time.Now()
	for _, early := range []bool{true, false} {
		for _, r := range rows {
			if r.early != early {
				continue
			}
			fmt.Fprintf(s.progress, "%4.0fs %s\n", time.Since(start).Seconds(), r.name)
			if err := s.measure(ctx, r); err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
		}
	}
	return nil
}

// measure has the servers take turns, so that a slow spell of the machine falls on them all.
func (s *session) measure(ctx context.Context, r *row) error {
	var subjects []*subject
	for _, contender := range r.contenders() {
		subject, err := s.prepare(ctx, r, contender)
		if err != nil {
			return fmt.Errorf("%s: %w", contender, err)
		}
		subjects = append(subjects, subject)
	}
	samples := map[rig.Contender][]sample{}
	for run := range s.plan.runs {
		for _, subject := range subjects {
			if err := s.rig.Settle(ctx); err != nil {
				return err
			}
			measured, err := r.work.run(ctx, subject, run+1)
			if err != nil {
				return fmt.Errorf("%s: %w", subject.Contender, err)
			}
			samples[subject.Contender] = append(samples[subject.Contender], measured)
		}
	}
	r.medians = map[rig.Contender]sample{}
	for _, subject := range subjects {
		r.medians[subject.Contender] = median(samples[subject.Contender])
		if r.ownServers {
			if err := s.rig.Stop(subject.Server); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *row) contenders() []rig.Contender {
	if r.baseline {
		return []rig.Contender{rig.Weir, rig.RedisBloom, rig.Baseline}
	}
	return []rig.Contender{rig.Weir, rig.RedisBloom}
}

func (s *session) prepare(ctx context.Context, r *row, contender rig.Contender) (*subject, error) {
	chosen := s.shared[contender]
	if chosen == nil || r.ownServers {
		server, err := s.rig.Start(contender)
		if err != nil {
			return nil, err
		}
		chosen = &subject{Server: server, plan: s.plan, filled: map[string]uint64{}}
	}
	if !r.ownServers {
		s.shared[contender] = chosen
	}
	if r.durable {
		if err := cmp.Or(chosen.MakeDurable(ctx), s.rig.Settle(ctx)); err != nil {
			return nil, err
		}
	}
	return chosen, r.work.prepare(ctx, chosen)
}

// median returns the run with the median value, and the median of all runs' p99.
func median(samples []sample) sample {
	middle := func(compare func(a, b sample) int) sample {
		return slices.SortedFunc(slices.Values(samples), compare)[len(samples)/2]
	}
	result := middle(func(a, b sample) int { return cmp.Compare(a.value, b.value) })
	result.p99 = middle(func(a, b sample) int { return cmp.Compare(a.p99, b.p99) }).p99
	return result
}
