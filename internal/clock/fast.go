package clock

import (
	"sync/atomic"
	"time"
)

// tolerance is how far Go's two clocks may part before a Fast reads the true one again.
const tolerance = 500 * time.Microsecond

// Fast compares the clock with a time at a fraction of the cost of Now, which is a system call.
// Its zero value is ready, and it is safe for concurrent use.
//
// It counts from one true reading with Go's monotonic clock, which stops during a suspend. Go's wall
// clock does not stop, so a suspend makes the two disagree, and then Fast takes a new reading.
type Fast struct{ origin atomic.Pointer[origin] }

type origin struct {
	goTime time.Time
	wall   int64
	time   Time // read after goTime, so that every estimate errs on the late side
}

// Before reports whether t is still to come. It may say false a little early, but never says true late.
func (f *Fast) Before(t Time) bool {
	if o := f.origin.Load(); o != nil {
		goTime := time.Now()
		elapsed := goTime.Sub(o.goTime)
		if gap := time.Duration(goTime.UnixNano()-o.wall) - elapsed; gap.Abs() < tolerance {
			return o.time.Add(elapsed+tolerance) < t
		}
	}
	return f.calibrate() < t
}

func (f *Fast) calibrate() Time {
	earlier := Now()
	goTime := time.Now()
	later := Now()
	if later.Sub(earlier) < tolerance { // or else the thread was interrupted, and the estimates would be too late
		f.origin.Store(&origin{goTime, goTime.UnixNano(), later})
	}
	return later
}
