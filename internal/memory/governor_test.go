package memory

import (
	"bytes"
	"context"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestGarbageAllowed(t *testing.T) {
	for live := int64(leastHeap); live < 1<<40; live += live / 3 {
		garbage := live * int64(percentFor(live, 0)) / 100
		require.LessOrEqual(t, garbage, live/20+slack)
		require.GreaterOrEqual(t, garbage, live/20)
	}
}

type usage struct{ used, heap int64 }

func (u usage) UsedMemory() int64 { return u.used }
func (u usage) UsedHeap() int64   { return u.heap }

func TestGarbageBorrowsWhatFiltersCountForOnlyWhileLoading(t *testing.T) {
	const live = 1000 << 20
	loaded := make(chan struct{})
	borrowedPercent := func(heap int64) int {
		return percentFor(live, allowance(usage{100 * live, heap}, loaded)) - percentFor(live, 0)
	}
	require.Equal(t, 100, borrowedPercent(50*live))
	require.Equal(t, 89, borrowedPercent(live*18/10))
	require.Equal(t, garbagePercent, borrowedPercent(live))
	require.Zero(t, borrowedPercent(live/2))
	close(loaded)
	require.Zero(t, borrowedPercent(2*live))
}

func TestPaceFollowsTheHeap(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	percentAfterCollection := func() int64 {
		runtime.GC()
		return readMetrics("/gc/gogc:percent")
	}
	pace(ctx, func() int64 { return 0 }, 0)
	large := make([]byte, 10*slack)
	require.Eventually(t, func() bool { return percentAfterCollection() <= garbagePercent+10 }, time.Minute, time.Millisecond)
	runtime.KeepAlive(large)
	require.Eventually(t, func() bool { return percentAfterCollection() > 100 }, time.Minute, time.Millisecond)
}

func TestExplicitSettingsAreLeftAlone(t *testing.T) {
	for name, value := range map[string]string{"GOGC": "200", "GOMEMLIMIT": "1GiB"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			before := readMetrics("/gc/gogc:percent")
			Govern(t.Context(), nil, nil)
			require.Equal(t, before, readMetrics("/gc/gogc:percent"))
		})
	}
}

// filling is filters that grow at every look.
type filling struct{ usage }

func (f *filling) UsedMemory() int64 {
	f.used += slack
	return f.used
}

func TestASingleCoreGetsMemoryBackAtOnceForNewFilters(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	garbage := bytes.Repeat([]byte{1}, 4*slack)
	runtime.KeepAlive(garbage)
	filters := new(filling)
	release(t.Context(), filters)
	require.EqualValues(t, 2*slack, filters.used, "the second look ends the wait")
	require.Less(t, readMetrics("/memory/classes/heap/free:bytes"), int64(slack))
}

func TestWhenMemoryIsReleased(t *testing.T) {
	const megabyte = 1 << 20
	var w watch
	var allocated int64
	look := func(used, allocating int64) bool {
		allocated += allocating
		return w.releaseDue(used*megabyte, allocated)
	}
	require.False(t, look(500, 600*megabyte), "during a burst")
	require.True(t, look(500, 0), "after it")
	for range 1000 {
		require.False(t, look(500, quietSize/2), "nearly idle")
	}
	require.False(t, look(470, 0), "after a few deletes")
	require.True(t, look(400, 50*megabyte), "after many, however busy")
	require.True(t, look(0, 0), "after a flush")
	require.False(t, look(0, 0), "idle")
}
