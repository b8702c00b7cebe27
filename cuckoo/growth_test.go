package cuckoo

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnExpansionOfOneTurnsToDoubling(t *testing.T) {
	for _, rate := range []float64{0, 0.01} {
		f := mustNew(t, Config{Capacity: 4, Expansion: 1, ErrorRate: rate})
		addRange(t, f, 0, 30_000)
		require.Less(t, f.Tables(), MaxEqualTables+14)
		for i := range f.tables {
			require.Equal(t, f.Buckets()<<max(0, i+1-MaxEqualTables), f.tables[i].buckets, "table %d", i)
		}

		// Deletes and compaction rely on the tables' spots nesting.
		f = clone(t, nil, f)
		f.DeleteHashes(hashAll(f, items(0, 29_900)), make([]bool, 29_900))
		f.Compact()
		require.Less(t, f.Tables(), MaxEqualTables)
		require.InDelta(t, 1, share(f, 29_900, 30_000), 0)
	}
}
