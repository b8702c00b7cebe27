package clock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRunsAtTheRateOfGosClock(t *testing.T) {
	before := Now()
	start := time.Now()
	for time.Since(start) < time.Millisecond {
	}
	require.GreaterOrEqual(t, Now().Sub(before), time.Millisecond)
	require.Zero(t, testing.AllocsPerRun(10, func() { Now() }))
}

func BenchmarkNow(b *testing.B) {
	for b.Loop() {
		Now()
	}
}
