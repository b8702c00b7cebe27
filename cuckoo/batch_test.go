package cuckoo

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBatchedLookupsInLargeTables(t *testing.T) {
	config := Config{Capacity: farSize / 2}
	for _, f := range []*Filter{create(t, roomyPool(), config), &createReleased(t, roomyPool(), config).Filter} {
		require.Greater(t, len(f.newest().slab.Bytes), farSize)
		// Half of the fingerprints go straight into their second bucket, which a sparse table would not choose.
		asked, table := items(0, 20_000), f.newest()
		for i := 0; i < len(asked); i += 2 {
			p := table.locate(f.salted(f.hash(asked[i])))
			bucket := []uint64{p.first, p.second}[i/2%2]
			table.set(bucket, table.find(bucket, 0), p.fingerprint)
		}
		for size := 0; size <= len(asked); asked, size = asked[size:], size+1 {
			want, got := make([]bool, size), make([]bool, size)
			for i := range size {
				want[i] = f.Contains(asked[i])
			}
			f.ContainsAll(asked[:size], got)
			require.Equal(t, want, got)
		}
	}
}
