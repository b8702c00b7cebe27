package guard

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	firstPause   = 2 * time.Millisecond
	longestPause = 200 * time.Millisecond
)

// errGaveUp ends a lookup that nobody was waiting for. A caller that joined since tries again.
var errGaveUp = errors.New("gave up")

// result is what became of one id.
type result struct {
	encoded []byte
	cached  bool // encoded came from the cache
	err     error
}

func (r result) missing() bool { return errors.Is(r.err, ErrNotFound) }

// A flight is a goroutine that finds out about a batch of ids, for all the
// callers in this process. When the last of them leaves, it stops waiting its
// turn but finishes any load: otherwise a row that takes longer than callers
// will wait could never be cached.
type flight struct {
	callers int // counted once for each id; under Guard.mu
	giveUp  context.CancelFunc
}

// lookup is one id of a flight.
type lookup struct {
	flight *flight
	done   chan struct{}
	result // set before done closes
}

// await reports whether the result is in.
func (l *lookup) await(ctx context.Context) bool {
	select {
	case <-l.done:
		return true
	default:
	}
	select {
	case <-l.done:
		return true
	case <-ctx.Done():
		return false
	}
}

// join returns a lookup for each id, and the flight that it started for those that had none.
// After Close it returns nil.
func (g *Guard[K, V]) join(ctx context.Context, ids []K) (map[K]*lookup, *flight) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lifetime.Err() != nil {
		return nil, nil
	}
	own := g.start(ctx, ids, false)
	lookups := make(map[K]*lookup, len(ids))
	for _, id := range ids {
		lookups[id] = g.lookups[id]
	}
	for _, l := range lookups {
		l.flight.callers++
	}
	return lookups, own
}

// leave undoes join. A flight whose last caller leaves stops waiting for leases.
func (g *Guard[K, V]) leave(lookups map[K]*lookup) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, l := range lookups {
		l.flight.callers--
		if l.flight.callers == 0 {
			l.flight.giveUp()
		}
	}
}

// refresh starts a flight with no callers, which therefore makes one attempt.
func (g *Guard[K, V]) refresh(ctx context.Context, ids []K) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lifetime.Err() == nil {
		g.start(ctx, ids, true)
	}
}

// start begins a flight for the ids that are in none, or returns nil if there
// are no such ids. The caller holds g.mu.
func (g *Guard[K, V]) start(ctx context.Context, ids []K, refresh bool) *flight {
	f := new(flight)
	var taken []K
	for _, id := range ids {
		if g.lookups[id] == nil {
			g.lookups[id] = &lookup{flight: f, done: make(chan struct{})}
			taken = append(taken, id)
		}
	}
	if taken == nil {
		return nil
	}
	wanted, giveUp := context.WithCancel(g.lifetime)
	f.giveUp = giveUp
	if refresh {
		giveUp()
	}
	g.running.Go(func() {
		defer giveUp()
		g.resolve(context.WithoutCancel(ctx), wanted, taken, refresh)
	})
	return f
}

// resolve is a flight's goroutine, and delivers a result for every id. The
// context wanted ends when no caller is waiting any more.
//
// It never holds one lease while it waits for another, so overlapping batches
// cannot deadlock:
//
//  1. A is given x to load and told to wait for y. B is given y and told to wait for x.
//  2. Each loads its own and ends its lease.
//  3. Only then does each wait, and find the other's row in the cache.
func (g *Guard[K, V]) resolve(ctx, wanted context.Context, ids []K, refresh bool) {
	for pause := firstPause; len(ids) > 0; pause = min(2*pause, longestPause) {
		v := g.weir.check(ctx, ids)
		absent := resultsWith(v.absent, ErrNotFound)
		if refresh {
			g.cache.store(ctx, v.token, v.absent, absent)
		}
		g.deliver(absent)
		g.loadOwnShare(ctx, wanted, &v, refresh)

		ids = slices.Concat(v.wait, v.busy)
		if len(ids) == 0 {
			return
		}
		if wanted.Err() == nil && (len(v.wait) == 0 || !g.weir.wait(ctx, v.wait)) {
			sleep(wanted, pause/2+rand.N(pause/2))
		}
		if wanted.Err() != nil {
			g.deliver(resultsWith(ids, errGaveUp))
			return
		}
		var found map[K]result
		found, ids = g.splitCached(ids, g.cache.read(ctx, ids), true)
		g.deliver(found)
	}
}

// splitCached returns the usable entries, and the other ids.
func (g *Guard[K, V]) splitCached(ids []K, entries map[K]entry, staleToo bool) (found map[K]result, rest []K) {
	found = map[K]result{}
	for _, id := range ids {
		if e, ok := entries[id]; ok && (e.fresh || staleToo) && g.config.Unmarshal(e.encoded, new(V)) == nil {
			found[id] = result{encoded: e.encoded, cached: true}
		} else {
			rest = append(rest, id)
		}
	}
	return found, rest
}

// deliver ends the ids' lookups, and wakes their callers.
func (g *Guard[K, V]) deliver(results map[K]result) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for id, r := range results {
		l := g.lookups[id]
		delete(g.lookups, id)
		l.result = r
		close(l.done)
	}
}

// resultsWith gives every id the same error.
func resultsWith[K ID](ids []K, err error) map[K]result {
	results := make(map[K]result, len(ids))
	for _, id := range ids {
		results[id] = result{err: err}
	}
	return results
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
