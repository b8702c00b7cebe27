//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/bench/rig"
)

// sample is what one run measured.
type sample struct {
	value       float64 // in the row's unit
	cpuPerItem  float64 // the server's, in nanoseconds
	p99         time.Duration
	longest     time.Duration // of the waits, in a row of latency
	clientBound bool
}

// session measures rows.
type session struct {
	plan   plan
	rig    *rig.Rig
	out    rig.Table
	shared map[build]*subject
}

// measureAll prints each row once it is measured, and goes on after one that fails.
func (s *session) measureAll(ctx context.Context, rows []*row) (failures error) {
	for _, early := range []bool{true, false} {
		for _, r := range rows {
			if r.early != early || ctx.Err() != nil {
				continue
			}
			if err := s.measure(ctx, r); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", r.name, err))
				printFailure(s.out, r, err)
				clear(s.shared) // what they hold is now unknown
			} else {
				s.print(r)
			}
			failures = errors.Join(failures, s.stopUnshared())
		}
	}
	return cmp.Or(ctx.Err(), failures)
}

func (s *session) print(r *row) {
	if s.plan.otherWeir != "" {
		s.out.Row(0, r.cellsAgainst()...)
	} else {
		s.out.Row(targetColumns, r.cells()...)
	}
}

// measure has the sides take turns, so that a slow spell of the machine falls on them all.
// Their order is reversed after each run, so that none gains from its place.
func (s *session) measure(ctx context.Context, r *row) error {
	sides := s.plan.sides(r)
	subjects := map[column]*subject{}
	for _, side := range sides {
		prepared, err := s.prepare(ctx, r, side)
		if err != nil {
			return fmt.Errorf("%s: %w", side.column, err)
		}
		subjects[side.column] = prepared
	}
	r.samples = map[column][]sample{}
	start := time.Now()
	for run := range s.plan.runs {
		for _, side := range sides {
			if err := s.rig.Settle(ctx); err != nil {
				return err
			}
			measured, err := side.work.run(ctx, subjects[side.column], run+1)
			if err != nil {
				return fmt.Errorf("%s: %w", side.column, err)
			}
			r.samples[side.column] = append(r.samples[side.column], measured)
		}
		if s.plan.otherWeir != "" && r.hasEnoughPairs(time.Since(start)) {
			break
		}
		slices.Reverse(sides)
	}
	r.medians = map[column]sample{}
	for column, samples := range r.samples {
		r.medians[column] = median(samples)
	}
	return nil
}

func (s *session) stopUnshared() (err error) {
	shared := slices.Collect(maps.Values(s.shared))
	for _, server := range s.rig.Servers() {
		if !slices.ContainsFunc(shared, func(kept *subject) bool { return kept.Server == server }) {
			err = errors.Join(err, s.rig.Stop(server))
		}
	}
	return err
}

// column is a place for a figure in the table.
type column string

const (
	ours     column = "weir"
	rival    column = "the rival"
	baseline column = "baseline"
)

// build is a kind of server, and the program to run if that is not the rig's own.
type build struct {
	contender rig.Contender
	program   string
}

// side is what gives one column its figure.
type side struct {
	column column
	build
	work scenario
}

func (p plan) sides(r *row) []side {
	weir := build{contender: rig.Weir}
	if p.otherWeir != "" {
		return []side{{ours, weir, r.work}, {rival, build{rig.Weir, p.otherWeir}, r.work}}
	}
	sides := []side{{ours, weir, r.work}, {rival, build{contender: rig.RedisBloom}, r.work}}
	if r.reference != nil {
		sides[1] = side{rival, weir, r.reference}
	}
	if r.baseline {
		sides = append(sides, side{baseline, build{contender: rig.Baseline}, r.work})
	}
	return slices.DeleteFunc(sides, func(s side) bool { return p.only != "" && s.contender != p.only })
}

func (s *session) prepare(ctx context.Context, r *row, side side) (chosen *subject, err error) {
	chosen = s.shared[side.build]
	if chosen == nil || r.ownServers {
		if chosen, err = newSubject(s.rig, s.plan, side.build, r.transport); err != nil {
			return nil, err
		}
	}
	if !r.ownServers {
		s.shared[side.build] = chosen
	}
	switch r.fsync {
	case always:
		err = cmp.Or(chosen.MakeDurable(ctx), s.rig.Settle(ctx))
	case everySecond:
		err = cmp.Or(chosen.DeferFsync(ctx), s.rig.Settle(ctx))
	}
	if err != nil {
		return nil, err
	}
	return chosen, side.work.prepare(ctx, chosen)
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
