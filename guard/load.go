package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"time"
)

// loadOwnShare loads the ids that this flight may load, and delivers their results.
// It leaves the others in v.wait and v.busy.
func (g *Guard[K, V]) loadOwnShare(ctx, wanted context.Context, v *verdicts[K], refresh bool) {
	// Another process shares its load through the cache. If an id's cache node
	// is down, waiting for that load gains nothing, so load the id here too.
	var unshared []K
	v.wait, unshared = g.cache.splitByHealth(ctx, v.wait)
	ids := slices.Concat(v.load, unshared)
	if len(ids) == 0 {
		return
	}
	_, uncached := g.cache.splitByHealth(ctx, v.load)
	local := !v.leased || len(unshared)+len(uncached) > 0
	var results map[K]result
	if local && !g.takeLocalSlot(wanted, v.lease/10) {
		v.busy = append(v.busy, ids...)
	} else {
		results = g.load(ctx, v, ids, refresh)
		if local {
			<-g.localLoads
		}
	}
	if v.leased && len(v.load) > 0 {
		leases := resultsWith(v.load, errGaveUp)
		for id := range leases {
			if r, ok := results[id]; ok {
				leases[id] = r
			}
		}
		g.weir.done(ctx, v.token, leases)
	}
	g.deliver(results)
}

// takeLocalSlot waits for room under LocalLoads, and reports whether it got it.
func (g *Guard[K, V]) takeLocalSlot(wanted context.Context, timeout time.Duration) bool {
	select {
	case g.localLoads <- struct{}{}:
		return true // a free slot is taken even if wanted has ended, as it has for a refresh
	default:
	}
	select {
	case g.localLoads <- struct{}{}:
		return true
	case <-wanted.Done():
	case <-time.After(timeout):
	}
	return false
}

// load fills the cache from the database. It first looks in the cache again:
//
//  1. A and B both miss the cache.
//  2. A wins the lease, loads, fills the cache and ends the lease.
//  3. B asks weir, and wins a lease on a row that is now cached.
func (g *Guard[K, V]) load(ctx context.Context, v *verdicts[K], ids []K, refresh bool) map[K]result {
	entries, claimed := g.cache.claim(ctx, v.token, ids, v.lease+g.config.Timeout)
	results, ids := g.splitCached(ids, entries, false)
	if len(ids) > 0 {
		loaded, err := g.query(ctx, v, ids)
		if err != nil {
			loaded = resultsWith(ids, err)
			if refresh && !errors.Is(err, ErrClosed) {
				g.config.Logger.Warn("guard: refresh failed; serving stale values", "error", err)
			}
		}
		maps.Copy(results, loaded)
	}
	g.cache.store(ctx, v.token, claimed, results)
	return results
}

// query gives the loader four fifths of the lease, and the last fifth to notice that its time is up.
func (g *Guard[K, V]) query(ctx context.Context, v *verdicts[K], ids []K) (map[K]result, error) {
	ctx, cancel := context.WithDeadline(ctx, v.asked.Add(v.lease-v.lease/5))
	defer cancel()
	defer context.AfterFunc(g.lifetime, cancel)()
	if err := ctx.Err(); err != nil { // another caller may hold the lease by now
		return nil, fmt.Errorf("no time was left to load: %w", err)
	}

	var results map[K]result
	outcome := make(chan error, 1)
	g.running.Go(func() {
		err := errors.New("the loader ended its goroutine")
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("the loader panicked: %v\n%s", cause, debug.Stack())
			}
			outcome <- err
		}()
		results, err = g.runLoader(ctx, ids)
	})
	select {
	case err := <-outcome:
		if err != nil {
			return nil, cmp.Or(g.errIfClosed(), err)
		}
		return results, nil
	case <-time.After(time.Until(v.asked.Add(v.lease))):
		return nil, fmt.Errorf("the loader outlasted its lease: %w", context.DeadlineExceeded)
	}
}

func (g *Guard[K, V]) runLoader(ctx context.Context, ids []K) (map[K]result, error) {
	values, err := g.loader(ctx, slices.Clone(ids))
	if errors.Is(err, ErrNotFound) {
		// The loader may have used another Guard. Its ErrNotFound says nothing
		// about these rows, so it must not be wrapped.
		return nil, errors.New("load: " + err.Error())
	}
	// Rows left out by a loader that was cut short are not missing either.
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, fmt.Errorf("load: %w", err)
	}
	results := resultsWith(ids, ErrNotFound)
	for _, id := range ids {
		if value, ok := values[id]; ok {
			encoded, err := g.config.Marshal(&value)
			if err != nil {
				err = fmt.Errorf("encode: %w", err)
			}
			results[id] = result{encoded: encoded, err: err}
		}
	}
	return results, nil
}
