package schedule

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/rebuild"
)

// A keeper decides when one filter is rebuilt: while it is unbuilt, on its schedule, and on request.
type keeper struct {
	runner
	requests chan chan<- error // from Jobs.Run; each is told whether its job began
	cancel   context.CancelCauseFunc
	running  sync.WaitGroup

	// invalidated and requested are the latest of each that it has acted on.
	invalidated, requested uint64
}

// startKeeper takes a table only for a filter that follows one.
func (s *Scheduler) startKeeper(ctx context.Context, f Filter, table *tableUpkeep) *keeper {
	ctx, cancel := context.WithCancelCause(ctx)
	k := &keeper{runner: runner{Server: s.Server, Filter: f, slots: s.slots, table: table}, requests: make(chan chan<- error), cancel: cancel}
	s.Jobs.SetSource(f.Key, func(kind filter.Kind) error { return k.request(ctx, kind) })
	k.running.Go(func() { k.keep(ctx) })
	k.running.Go(func() { k.report(ctx) })
	s.running.Go(k.running.Wait)
	return k
}

func (k *keeper) stop(cause error) {
	k.cancel(cause)
	k.running.Wait()
	k.Jobs.SetSource(k.Key, nil)
	k.Jobs.SetNote(k.Key, rebuild.Note{})
}

func (k *keeper) request(ctx context.Context, kind filter.Kind) error {
	if kind != k.Kind {
		return filter.ErrWrongKind
	}
	if k.look().superseded {
		return k.Jobs.Request(k.Key)
	}
	began := make(chan error, 1)
	for {
		if status := k.Jobs.Status(k.Key); status.Running {
			return fmt.Errorf("%w: the key has job %q", rebuild.ErrBusy, status.Job)
		}
		select {
		case k.requests <- began:
			return <-began
		case <-time.After(checkEvery): // the keeper may just have begun by itself
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (k *keeper) keep(ctx context.Context) {
	every := checkEvery
	if k.table != nil {
		every = followerCheckEvery
	}
	for checks := time.Tick(every); ctx.Err() == nil; {
		k.check(ctx)
		select {
		case began := <-k.requests:
			k.run(ctx, began, 0)
		case <-checks:
		case <-ctx.Done():
		}
	}
}

func (k *keeper) check(ctx context.Context) {
	if k.table != nil {
		k.checkTable()
	}
	state := k.look()
	if state.invalidated != k.invalidated { // earlier failures say nothing of the next attempt
		k.invalidated, k.backoff = state.invalidated, 0
	}
	switch {
	case state.superseded, k.table != nil && !k.table.isReady(state):
	case state.requested > k.requested:
		k.requested = state.requested
		k.run(ctx, make(chan error, 1), state.last.Time+1)
	case k.isDue(state):
		k.try(ctx, state)
	}
}

func (k *keeper) isDue(state keyState) bool {
	now := time.Now()
	switch {
	case k.failing(state):
		return now.Sub(k.failedAt) >= k.backoff || k.scheduledBetween(k.failedAt, now)
	case state.unbuilt, state.last.Time == 0, k.table != nil && k.table.needsScan(state):
		return true
	}
	return k.scheduledBetween(state.lastBegan(), now)
}

func (s keyState) lastBegan() time.Time { return time.UnixMilli(s.last.Time - s.last.Millis) }

func (k *keeper) scheduledBetween(after, now time.Time) bool {
	return k.Schedule != nil && !k.Schedule.Next(after).After(now)
}

// report keeps the key's note up to date. It runs apart from keep, which a stuck rebuild holds up.
func (k *keeper) report(ctx context.Context) {
	var note rebuild.Note
	for checks := time.Tick(checkEvery); ; {
		state := k.look()
		if state.disputed && !note.Disputed {
			k.Logger.Warn("the members of the group declare different sources for the key; give them all the same file",
				"db", k.Key.DB, "key", k.Key.Name, "this-file-in-force", !state.superseded)
		}
		allowed := overdueAfter + time.Duration(state.last.Millis)*time.Millisecond
		note.Overdue = state.last.Time != 0 && !state.superseded && k.scheduledBetween(state.lastBegan(), time.Now().Add(-allowed))
		note.Disputed = state.disputed
		k.Jobs.SetNote(k.Key, note)
		select {
		case <-checks:
		case <-ctx.Done():
			return
		}
	}
}
