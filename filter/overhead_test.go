package filter

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// Small filters are mostly overhead, and cost the most while a snapshot holds them all.
// The charges are frozen, so if this fails, slim the structures or see rules.go.
func TestUsedMemoryIsNearWhatSmallFiltersCost(t *testing.T) {
	const filters = 20_000
	for _, settings := range []Settings{smallBloom, {Kind: Cuckoo, Capacity: 100, Expansion: 2}} {
		t.Run(settings.Kind.String(), func(t *testing.T) {
			ks, log := newMemoryKeyspace(t)
			before := liveHeap()
			for i := range filters {
				mustDo(t, ks, &Add{Key: Key{Name: fmt.Sprint("user:", i)}, Settings: settings, Items: numbered(0, 1)})
			}
			var saving int64
			log.store = func(*Snapshot) error {
				saving = liveHeap() - before
				return nil
			}
			err := ks.Freeze().Save()
			require.NoError(t, err)
			t.Logf("bytes a filter: %d counted, %d while saving, %d at rest", ks.UsedMemory()/filters, saving/filters, (liveHeap()-before)/filters)
			require.InEpsilon(t, saving, ks.UsedMemory(), 0.2)
		})
	}
}

func TestAFilterKeepsAnyKeyInItsSizeClass(t *testing.T) {
	require.LessOrEqual(t, unsafe.Sizeof(Filter{}), uintptr(96))
	var f Filter
	for _, size := range []int{0, 1, longName - 1, longName, longName + 1, 1 << 20, 2} {
		f.setKey(Key{Databases - 1, strings.Repeat("n", size)})
		runtime.GC()
		require.Equal(t, Key{Databases - 1, strings.Repeat("n", size)}, f.Key())
	}
}
