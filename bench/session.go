//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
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
	longest     time.Duration // of the waits, in a row of latency
	clientBound bool
}

// session measures rows.
type session struct {
	plan   plan
	rig    *rig.Rig
	out    io.Writer
	shared map[rig.Contender]*subject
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
				printCells(s.out, r.cells())
			}
			failures = errors.Join(failures, s.stopUnshared())
		}
	}
	return cmp.Or(ctx.Err(), failures)
}

// measure has the sides take turns, so that a slow spell of the machine falls on them all.
func (s *session) measure(ctx context.Context, r *row) error {
	sides := s.plan.sides(r)
	subjects := make([]*subject, len(sides))
	for i, side := range sides {
		var err error
		if subjects[i], err = s.prepare(ctx, r, side); err != nil {
			return fmt.Errorf("%s: %w", side.column, err)
		}
	}
	samples := make([][]sample, len(sides))
	for run := range s.plan.runs {
		for i, side := range sides {
			if err := s.rig.Settle(ctx); err != nil {
				return err
			}
			measured, err := side.work.run(ctx, subjects[i], run+1)
			if err != nil {
				return fmt.Errorf("%s: %w", side.column, err)
			}
			samples[i] = append(samples[i], measured)
		}
	}
	r.medians = map[column]sample{}
	for i, side := range sides {
		r.medians[side.column] = median(samples[i])
	}
	return nil
}

func (s *session) stopUnshared() (err error) {
	for _, server := range s.rig.Servers() {
		if shared := s.shared[server.Contender]; shared == nil || shared.Server != server {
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

// side is what gives one column its figure.
type side struct {
	column    column
	contender rig.Contender
	work      scenario
}

func (p plan) sides(r *row) []side {
	sides := []side{{ours, rig.Weir, r.work}, {rival, rig.RedisBloom, r.work}}
	if r.reference != nil {
		sides[1] = side{rival, rig.Weir, r.reference}
	}
	if r.baseline {
		sides = append(sides, side{baseline, rig.Baseline, r.work})
	}
	return slices.DeleteFunc(sides, func(s side) bool { return p.only != "" && s.contender != p.only })
}

func (s *session) prepare(ctx context.Context, r *row, side side) (chosen *subject, err error) {
	if chosen = s.shared[side.contender]; chosen == nil || r.ownServers {
		if chosen, err = newSubject(s.rig, s.plan, side.contender, r.transport); err != nil {
			return nil, err
		}
	}
	if !r.ownServers {
		s.shared[side.contender] = chosen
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
