package clock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRunsAtTheRateOfGosClock(t *testing.T) {
	before := Now()
	<-time.After(time.Millisecond)
	require.GreaterOrEqual(t, Now().Sub(before), time.Millisecond)
	require.Zero(t, testing.AllocsPerRun(10, func() { Now() }))
}

func BenchmarkNow(b *testing.B) {
	for b.Loop() {
		Now()
	}
}

func TestFastNoticesASuspend(t *testing.T) {
	var fast Fast
	for fast.origin.Load() == nil {
		require.True(t, fast.Before(Now().Add(time.Hour)))
	}
	require.False(t, fast.Before(Now()))

	// An hour's suspend leaves the origin that far behind on every clock but the monotonic one.
	o := fast.origin.Load()
	o.wall, o.time = o.wall-int64(time.Hour), o.time.Add(-time.Hour)
	require.False(t, fast.Before(Now().Add(-time.Minute)))
}

func BenchmarkFast(b *testing.B) {
	var fast Fast
	for b.Loop() {
		fast.Before(Forever)
	}
}

func TestAwakeNoticesASuspendSoon(t *testing.T) {
	awake := NewAwake()
	for awake.checkAt.Load() == 0 {
		require.True(t, awake.Before(Now().Add(time.Hour)))
	}
	require.False(t, awake.Before(Now()))

	awake.offset.Add(-int64(time.Hour))
	for start := time.Now(); time.Since(start) < MaxOversight; {
		awake.Before(0)
	}
	require.False(t, awake.Before(Now().Add(-time.Minute)))
}
