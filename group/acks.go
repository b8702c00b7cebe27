package group

import (
	"slices"
	"time"
)

// An appliedBatch is this node's writes in one entry, whose callers have not been answered.
type appliedBatch struct {
	index     uint64
	writes    []*write // nil for one that has failed
	appliedAt time.Time
	timeout   *time.Timer
}

// acks holds back this node's acknowledgements until no holder of a lease lacks their writes. It runs under the group's lock.
//
// The leader says when that is. If it does not, the wait ends after one length of a lease, when all that
// lack the write have run out. So a write that has applied never fails, even if the node is cut off or stops.
type acks struct {
	// after runs act under the group's lock once the node's clock has counted out d.
	after func(d time.Duration, act func()) *time.Timer

	cleared uint64
	held    []appliedBatch // oldest first
	waited  time.Duration  // by all batches together
}

// add takes the writes of an entry that has just applied, and the group's length of a lease at that entry.
func (a *acks) add(index uint64, writes []*write, lease time.Duration) {
	if lease == 0 || index <= a.cleared {
		acknowledge(writes)
		return
	}
	a.held = append(a.held, appliedBatch{index, writes, time.Now(), a.after(lease, func() { a.clear(index) })})
}

// clear acknowledges the writes up to an entry, including those that have yet to apply here.
func (a *acks) clear(index uint64) {
	if index <= a.cleared {
		return
	}
	a.cleared = index
	a.held = slices.DeleteFunc(a.held, func(b appliedBatch) bool {
		if b.index > index {
			return false
		}
		b.timeout.Stop()
		a.waited += time.Since(b.appliedAt)
		acknowledge(b.writes)
		return true
	})
}

func acknowledge(writes []*write) {
	for _, w := range writes {
		if w != nil {
			w.done <- nil
		}
	}
}
