//go:build linux

package main

import (
	"context"
	"errors"
)

// guarded is a full filter that the guard trusts.
type guarded struct{ filter filter }

func (g guarded) prepare(ctx context.Context, s *subject) error {
	return errors.Join(s.fill(ctx, g.filter, g.filter.items), s.Do(ctx, "GUARD.TRUST", g.filter.key).Err())
}

// rejections asks about absent items, with BF.MEXISTS or with GUARD.CHECK.
type rejections struct {
	guarded
	check bool
}

func (r rejections) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	asked := r.filter.command("BF.MEXISTS", batches.items, r.filter.items, 1<<31)
	if !r.check {
		return s.drive(ctx, batches.workload(s.duration, asked), 0)
	}
	// Nobody ends the leases on false positives, so they last as long as a query might.
	if err := s.Do(ctx, "GUARD.CONFIG", r.filter.key, "LEASE", 10).Err(); err != nil {
		return sample{}, err
	}
	asked.Words = "GUARD.CHECK " + r.filter.key + " token"
	w := batches.workload(s.duration, asked)
	w.Yes = 'n' // of the verdicts, only "absent" has one
	return s.drive(ctx, w, 1)
}

// leasing takes a lease on a present item and ends it, and counts the pair as one item.
type leasing struct{ guarded }

func (l leasing) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	check := l.filter.command("GUARD.CHECK", 1, 0, l.filter.items)
	check.Words += " token"
	done := l.filter.command("GUARD.DONE", 1, 0, l.filter.items)
	done.Words, done.SameIDs = done.Words+" token FOUND", true
	measured, err := s.drive(ctx, pipelined.workload(s.duration, check, done), 0.5) // each DONE answers 1
	measured.value, measured.cpuPerItem = measured.value/2, measured.cpuPerItem*2
	return measured, err
}
