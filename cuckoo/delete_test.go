package cuckoo

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// defaultFilters are one that was sized for 50,000 items and one that must grow to hold them.
func defaultFilters(t *testing.T, salt uint64) []*Filter {
	t.Helper()
	return []*Filter{
		mustNew(t, Config{Capacity: 50_000, Salt: salt}),
		mustNew(t, Config{Capacity: 1024, Expansion: DefaultExpansion, Salt: salt}),
	}
}

func TestStrayDeletesLoseNothing(t *testing.T) {
	strays := items(absent, absent+100_000)
	for salt := range uint64(3) {
		for _, f := range defaultFilters(t, salt) {
			addRange(t, f, 0, 50_000)
			f.DeleteHashes(hashAll(f, strays), make([]bool, len(strays)))
			require.Zero(t, f.Deletes())
			require.InDelta(t, 1, share(f, 0, 50_000), 0)
		}
	}
}

// An item that AddNewHashes skips relies on a neighbour's fingerprint, which a delete of either takes.
func TestAddingOnlyNewItemsAndDeletingSomeLosesNoOther(t *testing.T) {
	all := items(0, 50_000)
	for salt := range uint64(3) {
		for _, f := range defaultFilters(t, salt) {
			hashes, changed := hashAll(f, all), make([]bool, len(all))
			_, err := f.AddNewHashes(hashes, changed)
			require.NoError(t, err)
			require.EqualValues(t, len(all), f.Count())
			f.DeleteHashes(hashes[:25_000], changed)
			require.InDelta(t, 1, share(f, 25_000, 50_000), 0)
		}
	}
}
