package bloom

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/slab"
)

// Batches take other paths for a large layer and for many small ones. The loose rates make many false positives to compare.
func TestBatchedLookupsEqualSingleOnes(t *testing.T) {
	for name, config := range map[string]Config{
		"large":           {Capacity: 2 * farSize, ErrorRate: 1e-4},
		"doubled":         {Capacity: 4, ErrorRate: 0.25, Expansion: 2, Salt: 1},
		"deep":            {Capacity: 100, ErrorRate: 0.25, Expansion: 1, Salt: 2},
		"deep and strict": {Capacity: 100, ErrorRate: 1e-9, Expansion: 1, Salt: 3},
	} {
		f, items := mustHost(t, &slab.Pool{Limit: 1 << 30}, config), numbered("item", 20_000)
		var hashes []Hash
		for i := 0; i < len(items); i += 2 {
			hashes = append(hashes, f.hash(items[i]))
		}
		_, err := f.AddHashes(hashes, make([]bool, len(hashes)))
		require.NoError(t, err)
		for i := 0; i < len(items); i += 2 {
			require.True(t, f.Contains(items[i]), name)
		}
		for size := 0; size <= len(items); items, size = items[size:], size+1 {
			want, got := make([]bool, size), make([]bool, size)
			for i := range size {
				want[i] = f.Contains(items[i])
			}
			f.ContainsAll(items[:size], got)
			require.Equal(t, want, got, name)
		}
		f.Release()
	}
}
