package fence

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/protocol/command"
)

// docs/following.md states these.
const (
	// patience is how long a lookup waits for a fence, and timeout how long the fence itself may take.
	patience = 100 * time.Millisecond
	timeout  = time.Second
	// Fences are at least minGap apart, and further if that keeps them to a twelfth of one of the database's cores.
	minGap     = 2 * time.Millisecond
	maxGap     = 25 * time.Millisecond
	gapPerCost = 12
	// retryGap applies while a key is in doubt.
	retryGap = 20 * time.Millisecond
	// An idle node sends a fence this often, to know how its keys stand.
	idleGap = time.Second
)

var (
	lateFence   = command.Doubt{Reason: FenceLate, Detail: "the change stream is behind the database, or the database is slow to answer"}
	noFenceYet  = &round{Report: failed(Loading, "the change stream is starting")}
	notInStream = command.Doubt{Reason: Loading, Detail: "the table is not in the change stream yet"}
)

// A round is one fence, for all the lookups that arrived before it was sent.
type round struct {
	done chan struct{} // the rest is set when this closes

	Report
	sent         clock.Time
	took         time.Duration
	doubts       map[filter.Key]command.Doubt
	failingSince time.Time // zero unless it failed; earlier rounds that failed for the same reason count too
}

func (r *round) age() time.Duration { return clock.Now().Sub(r.sent) }

// wait reports whether the round ended before ctx did.
func (r *round) wait(ctx context.Context) bool {
	select {
	case <-r.done:
		return true
	case <-ctx.Done():
		return false
	}
}

// vouchesFor waits for the round to end.
func (r *round) vouchesFor(ctx context.Context, key filter.Key) bool {
	return r.wait(ctx) && r.doubt(key).Reason == ""
}

func (r *round) doubt(key filter.Key) command.Doubt {
	doubt, known := r.doubts[key]
	switch {
	case known:
		return doubt
	case r.Failure.Reason != "":
		return r.Failure
	}
	return notInStream
}

// rounds sends fences by one route, one at a time. A nil one holds every key in doubt.
type rounds struct {
	stop      context.CancelFunc
	requested chan struct{}
	last      atomic.Pointer[round]
	sending   atomic.Pointer[time.Time] // when the fence in flight was sent

	mu   sync.Mutex
	next *round // nil until a lookup waits for it
}

func startRounds(ctx context.Context, running *sync.WaitGroup, send func(context.Context, time.Duration) Report, publish func(*round)) *rounds {
	r := &rounds{requested: make(chan struct{}, 1)}
	r.last.Store(noFenceYet)
	ctx, r.stop = context.WithCancel(ctx)
	running.Go(func() {
		for maxAge := time.Duration(0); ctx.Err() == nil; maxAge = r.pause(ctx) {
			publish(r.run(ctx, send, maxAge))
		}
	})
	return r
}

// run sends one fence. An earlier one will do if it is younger than maxAge, and no lookup is waiting.
func (r *rounds) run(ctx context.Context, send func(context.Context, time.Duration) Report, maxAge time.Duration) *round {
	r.mu.Lock()
	current := r.next
	r.next = nil
	select {
	case <-r.requested: // this round serves it
		maxAge = 0
	default:
	}
	r.mu.Unlock()
	if current == nil {
		current = &round{done: make(chan struct{})}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began, sent := time.Now(), clock.Now()
	r.sending.Store(&began)
	current.Report = send(ctx, maxAge)
	current.sent, current.took = sent.Add(-current.Age), time.Since(began)
	current.doubts = make(map[filter.Key]command.Doubt, len(current.Keys))
	for _, standing := range current.Keys {
		current.doubts[standing.key()] = standing.Doubt
	}
	if last := r.latest(); current.Failure.Reason != "" && current.Failure.Reason == last.Failure.Reason && last != noFenceYet {
		current.failingSince = last.failingSince
	} else if current.Failure.Reason != "" {
		current.failingSince = began
	}
	r.last.Store(current)
	r.sending.Store(nil)
	close(current.done)
	return current
}

// pause waits until the next fence is due, and returns how old it may be.
func (r *rounds) pause(ctx context.Context) (maxAge time.Duration) {
	last := r.latest()
	gap := min(max(gapPerCost*last.Cost, minGap), maxGap)
	time.Sleep(gap - last.took)
	select {
	case <-r.requested:
		return 0
	case <-time.After(idleGap):
	case <-ctx.Done():
	}
	// A lookup can join only together with a request, which run looks for under the same lock.
	return idleGap
}

// join returns a round that has not been sent yet.
func (r *rounds) join() *round {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = &round{done: make(chan struct{})}
		r.request()
	}
	return r.next
}

// request asks for a fence, and does not wait.
func (r *rounds) request() {
	if r == nil {
		return
	}
	select {
	case r.requested <- struct{}{}:
	default:
	}
}

// retry is request for a key in doubt, which lookups may ask of without pause.
func (r *rounds) retry() {
	if r.latest().age() >= retryGap {
		r.request()
	}
}

func (r *rounds) latest() *round {
	if r == nil {
		return noFenceYet
	}
	return r.last.Load()
}

// doubt is what the next fence would most likely say of a key, if it must pass within a limit.
func (r *rounds) doubt(key filter.Key, limit time.Duration) command.Doubt {
	last := r.latest()
	if doubt := last.doubt(key); doubt.Reason != "" {
		return doubt
	}
	if sending := r.sending.Load(); last.took > limit || sending != nil && time.Since(*sending) > limit {
		return lateFence
	}
	return command.Doubt{}
}
