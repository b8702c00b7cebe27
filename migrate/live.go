package migrate

// A live move attaches to each of the source's primaries as a replica, and so
// receives every write in order: scripts as their effects, and expiry and
// eviction as deletes. It uses the stream but not the RDB file, which holds
// every other type too. Instead a filter is read in a transaction with INFO,
// whose replication offset cuts the stream exactly:
//
//	stream   -- add -- add -- delete --+-- add -- delete -- add -->
//	            in the copy, skipped   |   repeated on the target
//	                               snapshot
//
// A copy hashes, evicts and grows as its original does, so repeating a command
// has the same outcome on both, even for one that failed. A command that cannot
// be repeated, such as RENAME, makes its keys stale, and they are copied anew.
//
//	feed.go      reads the stream into a backlog
//	follower.go  sorts the changes by key, and knows how current the target is
//	replay.go    repeats edits
//	settle.go    copies or removes stale keys
//
// During a cut-over, applications write to the target too. A filter that they
// have written to is shared. The source's edits still reach it, but it is never
// replaced or removed, since that would lose what the target acknowledged.

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// docs/migrating.md states these.
const (
	// A move has caught up when it lags by less than caughtUpLag, and then stays so up to behindLag.
	caughtUpLag = time.Second
	behindLag   = 5 * time.Second
	// quietTime is how long a stop watches the source for more writes.
	quietTime = time.Second
)

// probeInterval is how often the source is asked how long its stream is.
const probeInterval = 100 * time.Millisecond

var (
	// ErrStillWritten means that a live move was stopped before the source's writers were.
	ErrStillWritten = errors.New("the source's filters are still being written to, and the target will lack those writes")
	// ErrIncomplete means that a live move left a filter out.
	ErrIncomplete = errors.New("the target lacks some of the source's filters or items")

	// ErrKept is the outcome of a filter that the source removed during a live move, and that was not removed on the target.
	ErrKept = errors.New("the source removed it, but it has been written to on the target")
	// ErrConflict is one reason why a live move did not copy a filter.
	ErrConflict = errors.New("it has been written to on the target, and the source's changes cannot be merged into it")
	// ErrNoRoom is another.
	ErrNoRoom = errors.New("the source has no room for the replies that dump it at once")
)

// A Stage is how far a live move has come.
type Stage int

// A move starts by copying, and may go back and forth between CaughtUp and Behind.
const (
	Copying Stage = iota
	CaughtUp
	Behind
	Draining
)

// LiveOptions say how to follow. Attempts is not used, and Done may be called for a key more than once.
type LiveOptions struct {
	Options
	// Applied is called with each number of the source's commands that were repeated, on any goroutine.
	Applied func(commands int)
	// Reached is called with each new stage, never at the same time as Done.
	Reached func(Stage)
}

// move is what a live move's followers have in common.
type move struct {
	*Migration
	LiveOptions
	began     time.Time
	followers []*follower

	// hasCaughtUp means that applications may have begun to use the target.
	hasCaughtUp atomic.Bool
	hasFailures atomic.Bool
	reporting   sync.Mutex
}

// Follow copies the filters while they are written to, and then repeats the source's writes on the
// target. When stop is closed, it applies what remains. It returns nil only if the target then has every write that
// the source acknowledged, and no more are coming. The source must be Redis, and the target weir.
func (m *Migration) Follow(ctx context.Context, stop <-chan struct{}, options LiveOptions) error {
	if !m.targetIsWeir {
		return errors.New("the target of a live move must be weir")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	mv := &move{Migration: m, LiveOptions: options, began: time.Now()}
	for _, n := range m.source.searched {
		f := newFollower(mv, n)
		mv.followers = append(mv.followers, f)
		group.Go(func() error { return f.run(ctx) })
	}
	drained := errors.New("drained") // an error, so that it ends the followers
	group.Go(func() error { return cmp.Or(mv.supervise(ctx, stop), drained) })
	if err := group.Wait(); !errors.Is(err, drained) {
		return err
	}
	return nil
}

func (m *move) supervise(ctx context.Context, stop <-chan struct{}) error {
	stage := Copying
	for ticks := time.Tick(probeInterval); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-stop:
			if stage == Copying {
				return errors.New("stopped before it had caught up")
			}
			m.reach(Draining)
			return m.drain(ctx)
		case <-ticks:
		}
		current := m.current()
		lag := time.Since(m.began) - current
		switch {
		case current == 0:
		case stage == Copying && m.hasFailures.Load():
			return ErrIncomplete
		case stage != CaughtUp && lag < caughtUpLag && !m.hasFailures.Load():
			m.hasCaughtUp.Store(true)
			stage = m.reach(CaughtUp)
		case stage == CaughtUp && lag > behindLag:
			stage = m.reach(Behind)
		}
	}
}

// current is the time, counted from the start, before which the target has all of the source's writes.
func (m *move) current() time.Duration {
	oldest := time.Duration(math.MaxInt64)
	for _, f := range m.followers {
		oldest = min(oldest, time.Duration(f.currentAsOf.Load()))
	}
	return oldest
}

func (m *move) drain(ctx context.Context) error {
	before, err := m.writesAfter(ctx, 0)
	if err != nil {
		return err
	}
	after, err := m.writesAfter(ctx, quietTime)
	switch {
	case err != nil:
		return err
	case m.hasFailures.Load():
		return ErrIncomplete
	case after != before:
		return ErrStillWritten
	}
	return nil
}

// writesAfter waits until the target is current as of some time from now, and counts the source's writes so far.
func (m *move) writesAfter(ctx context.Context, delay time.Duration) (writes int64, _ error) {
	for goal := time.Since(m.began) + delay; m.current() < goal; {
		if err := sleep(ctx, probeInterval/4); err != nil {
			return 0, err
		}
	}
	for _, f := range m.followers {
		writes += f.writes.Load()
	}
	return writes, nil
}

func (m *move) reach(stage Stage) Stage {
	m.reporting.Lock()
	defer m.reporting.Unlock()
	m.Reached(stage)
	return stage
}

func (m *move) report(f Filter, outcome error) {
	if isFailure(outcome) {
		m.hasFailures.Store(true)
	}
	m.reporting.Lock()
	defer m.reporting.Unlock()
	m.Done(f, outcome)
}

func isFailure(outcome error) bool {
	return outcome != nil && !errors.Is(outcome, ErrGone) && !errors.Is(outcome, ErrKept)
}
