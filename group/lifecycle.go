package group

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Times are counted in ticks, of 50 ms by default. docs/group.md states them.
type ticks int64

const defaultTick = 50 * time.Millisecond

// A phase says what a node can answer.
//
//	starting -> [waiting] -> catchingUp -> current <-> cutOff        any phase -> stopped
//	                              `-----------------------^
type phase int32

const (
	// starting reads the directory. Raft does not run yet, and other members are turned away.
	starting phase = iota
	// waiting is in no group yet. Raft does not run, and reads and writes fail at once.
	waiting
	// catchingUp waits for its first read round. Reads and writes wait with it.
	catchingUp
	// current has finished its last read round.
	current
	// cutOff has failed its last read round. Reads fail at once, and writes are held back.
	cutOff
	// stopped has been closed or has failed. It is final.
	stopped
)

func (p phase) String() string {
	return [...]string{"starting", "waiting", "catching up", "current", "cut off", "stopped"}[p]
}

func (p phase) runsRaft() bool { return p > waiting && p != stopped }

// waitsForGroup reports whether reads and writes are worth sending to the group.
func (p phase) waitsForGroup() bool { return p == catchingUp || p == current }

// lifecycle holds a node's phase and its goroutines.
type lifecycle struct {
	ctx     context.Context // ends when the node stops
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
	tick    time.Duration
	// state is a phase. It changes under the group's lock, and may be read without it.
	state atomic.Int32
}

func newLifecycle(tick time.Duration) *lifecycle {
	l := &lifecycle{tick: tick}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	return l
}

func (l *lifecycle) phase() phase { return phase(l.state.Load()) }

// enter moves to a phase, and reports whether that changed anything.
func (l *lifecycle) enter(next phase) bool {
	if now := l.phase(); now == next || now == stopped {
		return false
	}
	l.state.Store(int32(next))
	return true
}

func (l *lifecycle) duration(n ticks) time.Duration { return time.Duration(n) * l.tick }

// sleep waits for n ticks, and returns false if ctx ends first.
func (l *lifecycle) sleep(ctx context.Context, n ticks) bool {
	select {
	case <-time.After(l.duration(n)):
		return true
	case <-ctx.Done():
		return false
	}
}
