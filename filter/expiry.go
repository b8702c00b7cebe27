package filter

import (
	"context"
	"time"

	"github.com/weir/weir/internal/codec"
)

// Condition limits when Expire sets a deadline. Having none counts as having the latest.
type Condition uint8

// The conditions, which combine with |.
const (
	IfNone Condition = 1 << iota
	IfSome
	IfLater
	IfEarlier
)

// Expire sets a filter's deadline. One that has passed removes the filter.
type Expire struct {
	Key Key
	// Millis is a Unix time, or a span from the entry's time if Relative.
	Millis    int64
	Relative  bool
	Condition Condition
}

func (*Expire) op() op { return opExpire }

func (m *Expire) code(c *codec.Codec) {
	m.Key.code(c)
	codec.Int(c, &m.Millis)
	c.Bool(&m.Relative)
	codec.Int(c, &m.Condition)
}

func (m *Expire) apply(tx *Tx) Result {
	f, deadline := tx.At(m.Key), m.Millis
	if m.Relative {
		deadline += tx.now
	}
	switch {
	case f == nil || !m.Condition.holds(f.deadline, deadline):
		return Result{}
	case deadline <= tx.now:
		tx.remove(f)
	default:
		tx.setDeadline(f, deadline)
	}
	return Result{N: 1}
}

func (c Condition) holds(old, next int64) bool {
	met := IfNone | IfEarlier
	if old != 0 {
		met = IfSome
		if next > old {
			met |= IfLater
		} else if next < old {
			met |= IfEarlier
		}
	}
	return c&^met == 0
}

// Persist takes away a filter's deadline.
type Persist struct{ Key Key }

func (*Persist) op() op { return opPersist }

func (m *Persist) code(c *codec.Codec) { m.Key.code(c) }

func (m *Persist) apply(tx *Tx) Result {
	f := tx.At(m.Key)
	if f == nil || f.deadline == 0 {
		return Result{}
	}
	tx.setDeadline(f, 0)
	return Result{N: 1}
}

func (tx *Tx) setDeadline(f *Filter, deadline int64) {
	tx.ks.deadlines.set(f, deadline)
	tx.wrote(f)
}

// removeExpired starts every entry, so no mutation ever meets an expired filter.
func (tx *Tx) removeExpired() {
	for f := tx.ks.deadlines.first(); f != nil && f.deadline <= tx.now; f = tx.ks.deadlines.first() {
		tx.remove(f)
		tx.ks.worked(itemsPerKey)
	}
}

// RunExpiry commits an empty entry whenever a deadline passes or a window is due to turn, until ctx ends.
func (ks *Keyspace) RunExpiry(ctx context.Context) {
	const (
		retry = time.Second
		// Timers do not follow a wall clock that is set or suspended.
		longestWait = time.Minute
	)
	for {
		var due <-chan time.Time
		if left, exists := ks.firstDeadline(); exists {
			wait := time.Duration(min(left, longestWait.Milliseconds())) * time.Millisecond
			if err := ks.ExpireDue(); err != nil {
				wait = retry
			}
			due = time.After(wait)
		}
		select {
		case <-due:
		case <-ks.deadlines.earlier:
		case <-ctx.Done():
			return
		}
	}
}

// ExpireDue removes the filters whose deadlines have passed, and turns windows that are due.
func (ks *Keyspace) ExpireDue() error {
	if left, exists := ks.firstDeadline(); exists && left <= 0 {
		return ks.Commit(&Entry{}, nil)
	}
	return nil
}

func (ks *Keyspace) firstDeadline() (millisLeft int64, exists bool) {
	ks.Read(func(v View) {
		if f := ks.deadlines.first(); f != nil {
			millisLeft, exists = v.TimeToLive(f), true
		}
		if left, turns := ks.untilTurn(); turns && (!exists || left < millisLeft) {
			millisLeft, exists = left, true
		}
	})
	return millisLeft, exists
}
