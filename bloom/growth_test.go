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
