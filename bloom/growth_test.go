package bloom

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnExpansionOfOneTurnsToDoubling(t *testing.T) {
	items := numbered("item:", 30_000)
	for _, f := range []*Filter{mustNew(t, Config{Capacity: 1, ErrorRate: 0.01, Expansion: 1}), emptyImported(t, 1, 0.01, 1)} {
		addAll(t, f, items)
		layers := f.Layers()
		require.Len(t, layers, maxEqualLayers+14)
		for i, l := range layers {
			require.EqualValues(t, 1<<max(0, i+1-maxEqualLayers), l.Capacity, "layer %d", i)
		}
		require.NotContains(t, lookUp(t, reloaded(t, f), items), false)
		if f.Imported() {
			_, err := importIn(nil, f.redisBloomHeader())
			require.NoError(t, err)
		} else {
			require.Less(t, probedRate(f, 100_000), 0.01)
		}
	}
}

func TestMaxCapacityIsWhatAFilterGrowsTo(t *testing.T) {
	for _, expansion := range []int{1, 2, 5} {
		config := Config{Capacity: 10, ErrorRate: 0.01, Expansion: expansion}
		for _, newFilter := range []func() *Filter{
			func() *Filter { return mustNew(t, config) },
			func() *Filter { return emptyImported(t, 10, 0.01, uint32(expansion)) },
		} {
			empty, grown := newFilter(), newFilter()
			addAll(t, grown, numbered("item:", 5000))
			require.Equal(t, grown.Capacity(), empty.MaxCapacity(grown.Size()))
			require.Less(t, empty.MaxCapacity(grown.Size()-1), grown.Capacity())
			require.Equal(t, grown.Capacity(), grown.MaxCapacity(0))
		}
		planned, err := config.MaxCapacity(1 << 20)
		require.NoError(t, err)
		require.Equal(t, mustNew(t, config).MaxCapacity(1<<20), planned)
	}
}
