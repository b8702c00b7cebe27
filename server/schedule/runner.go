package schedule

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/rebuild"
	"github.com/weir/weir/source/feed"
)

// A runner runs one filter's rebuilds, and keeps the pause after one that failed.
// It does not decide when one is due. It belongs to one goroutine.
type runner struct {
	Server
	Filter
	slots chan struct{} // the scheduler's
	table *tableUpkeep  // nil unless the filter follows one

	backoff     time.Duration // zero unless the last attempt failed
	failedAt    time.Time
	lastClaimed int64 // when the latest attempt that it has backed off from began
}

// keyState is what the keyspace says of a declared key.
type keyState struct {
	// last is the rebuild that made the filter, or zero.
	last    filter.Rebuilt
	unbuilt bool
	// capacity is what the filter was built for.
	items, capacity uint64
	// claimed means that a member of the group is rebuilding it, and lastClaimed is when one last began to.
	claimed     bool
	lastClaimed int64
	// superseded means that another member's declaration is in force, and disputed that any two differ.
	superseded, disputed bool
	// invalidated and requested are as in [filter.Declared].
	invalidated, requested uint64
}

func (r *runner) look() (state keyState) {
	digest := r.Source.Digest()
	r.Keyspace.Read(func(v filter.View) {
		f := v.At(r.Key)
		if f.Is(r.Kind) {
			state.last, _ = f.Rebuilt()
			state.unbuilt = f.State() == filter.Unbuilt
			state.items, state.capacity = f.Count(), f.Settings().Capacity
		}
		_, state.claimed = f.Claim()
		state.lastClaimed = f.LastClaimed()
		if d := v.Declared(r.Key); d != nil {
			state.superseded, state.disputed = d.Source != digest, d.Disputed()
			state.invalidated, state.requested = d.Invalidated, d.Requested
		}
	})
	return state
}

// try runs a rebuild that is due, unless another member of the group has tried, or too many are running.
func (r *runner) try(ctx context.Context, state keyState) {
	if state.claimed {
		return
	}
	if state.lastClaimed != 0 && state.lastClaimed != r.lastClaimed {
		// Another member tried and failed. Back off as if this one had, or a
		// source that is down would get an attempt from each.
		r.lastClaimed = state.lastClaimed
		r.backOff()
		return
	}
	select {
	case r.slots <- struct{}{}:
		r.run(ctx, make(chan error, 1), state.last.Time+1)
		<-r.slots
	default:
	}
}

// run makes one attempt, and tells began whether its job began. See [rebuild.Options] for unlessSince.
func (r *runner) run(ctx context.Context, began chan<- error, unlessSince int64) {
	var err error
	if r.table == nil {
		_, err = feed.Run(ctx, newLocalJob(r, began, unlessSince), r.Source, nil)
	} else {
		err = r.scanTable(ctx, began)
	}
	switch {
	case err == nil:
		r.backoff = 0
	case !errors.Is(err, rebuild.ErrBusy) && ctx.Err() == nil:
		r.backOff()
		r.lastClaimed = r.look().lastClaimed
		r.Logger.Info("the rebuild will be retried", "db", r.Key.DB, "key", r.Key.Name, "within", r.backoff)
	}
}

func (r *runner) backOff() {
	longest := lastRetry
	if r.table != nil && r.table.Doubt() != nil { // meanwhile it rejects nothing
		longest = longestReload
	}
	r.backoff, r.failedAt = min(max(2*r.backoff, firstRetry), longest), time.Now()
}

// failing reports whether an attempt has failed since the last rebuild.
func (r *runner) failing(state keyState) bool {
	return r.backoff > 0 && state.last.Time <= r.failedAt.UnixMilli()
}
