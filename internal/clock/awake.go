package clock

import (
	"sync/atomic"
	"time"
)

// MaxOversight is how long after a suspend an Awake may go on without noticing it.
const MaxOversight = 50 * time.Millisecond

// Awake is half as costly as Fast, as it reads only Go's monotonic clock and takes a true reading
// now and then. It suits a time whose passing matters only to processes that are suspended with
// this one. It is safe for concurrent use, and does not allocate.
type Awake struct {
	start time.Time
	// offset is at least the clock's reading less the time since start. A suspend raises it.
	offset atomic.Int64
	// checkAt is the time since start at which to take the next true reading.
	checkAt atomic.Int64
}

// NewAwake returns one that is ready.
func NewAwake() *Awake { return &Awake{start: time.Now()} }

// Before reports whether t is still to come. It says true late only within [MaxOversight] of a suspend's end.
func (a *Awake) Before(t Time) bool {
	elapsed := time.Since(a.start)
	if int64(elapsed) < a.checkAt.Load() {
		return Time(a.offset.Load()).Add(elapsed) < t
	}
	now := Now()
	if time.Since(a.start)-elapsed < tolerance { // or else the thread was interrupted, and the offset would be too high
		offset := int64(now.Add(-elapsed))
		for old := a.offset.Load(); old < offset && !a.offset.CompareAndSwap(old, offset); {
			old = a.offset.Load()
		}
		a.checkAt.Store(int64(elapsed + MaxOversight))
	}
	return now < t
}
