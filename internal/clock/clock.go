// Package clock reads a clock that never steps and that runs on while a process is paused or the machine is suspended.
// A promise such as "this copy is current until T" is safe only on such a clock. On Linux, every process of one time
// namespace reads the same values, so a Time can be passed through shared memory.
package clock

import (
	"math"
	"time"
)

// Time is a reading of the clock, in nanoseconds since the machine started. The zero Time is always in the past.
type Time int64

// Forever is later than every reading.
const Forever Time = math.MaxInt64

// Add returns the time d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns the time from u to t.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Now reads the clock. It does not allocate.
func Now() Time { return now() }
