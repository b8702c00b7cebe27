package bloom

import (
	"math"
	"math/bits"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/slab"
)

// filled returns a filter that has counted exactly count items.
func filled(t *testing.T, config Config, count uint64) *Filter {
	f, batch, added := mustNew(t, config), newKeys(batchSize), make([]bool, batchSize)
	for next := uint64(0); f.Count() < count; next += batchSize {
		_, err := f.AddAll(batch[:min(batchSize, count-f.Count())].number(next, 1<<62), added)
		require.NoError(t, err)
	}
	return f
}

// probedRate looks up items that filled never adds.
func probedRate(f *Filter, probes uint64) float64 {
	batch, found, positives := newKeys(1000), make([]bool, 1000), 0
	for next := uint64(0); next < probes; next += 1000 {
		f.ContainsAll(batch.number(1<<61+next, 1<<62), found)
		for _, positive := range found {
			positives += oneIf(positive)
		}
	}
	return float64(positives) / float64(probes)
}

// rateOfBits is the rate that the set bits give to independent probes. It can
// see rates far below what lookups could.
func rateOfBits(f *Filter) (rate float64) {
	for _, l := range f.layers() {
		var sum float64
		for line := range slices.Chunk(l.slab.Bytes, slab.LineSize) {
			set := 0
			for _, b := range line {
				set += bits.OnesCount8(b)
			}
			sum += math.Pow(float64(set)/lineBits, float64(l.probes))
		}
		rate += (1 - rate) * math.Pow(sum*slab.LineSize/float64(l.size()), float64(l.rounds))
	}
	return rate
}

func TestRateAtEveryCapacity(t *testing.T) {
	for _, rate := range []float64{0.999, 0.25, 0.1, 0.01, 2e-3, 1e-3, 1e-4, 1e-7, 1e-12, MinErrorRate} {
		for capacity := uint64(1); capacity < 20_000; capacity += 1 + capacity/150*capacity/3 {
			config := Config{Capacity: capacity, ErrorRate: rate, Salt: capacity}
			require.LessOrEqual(t, rateOfBits(filled(t, config, capacity)), rate, config)
		}
	}
}

func TestRateAfterGrowth(t *testing.T) {
	for _, rate := range []float64{0.9, 0.1, 0.01, 1e-6} {
		for _, test := range []struct {
			capacity  uint64
			expansion int
			items     uint64
		}{{1, 1, 500}, {40, 1, 6000}, {1000, 1, 20_000}, {1, 2, 1<<15 - 1}, {100, 2, 25_500}, {10, 30, 9310}} {
			config := Config{Capacity: test.capacity, ErrorRate: rate, Expansion: test.expansion}
			require.LessOrEqual(t, rateOfBits(filled(t, config, test.items)), rate, config)
		}
	}
}

// This ties the tests above to real lookups, and shows that probes are independent.
func TestLookupsMeetTheRate(t *testing.T) {
	for _, test := range []struct {
		config        Config
		items, probes uint64
	}{
		{Config{Capacity: 100_000, ErrorRate: 0.01}, 100_000, 200_000},
		{Config{Capacity: 100_000, ErrorRate: 1e-3, Expansion: 2}, 100_000, 500_000},
		{Config{Capacity: 100, ErrorRate: 0.01, Expansion: 2}, 51_100, 200_000},
		{Config{Capacity: 30, ErrorRate: 0.01, Expansion: 1}, 1500, 100_000},
		{Config{Capacity: 20, ErrorRate: 1e-3}, 20, 1_000_000},
		{Config{Capacity: 100, ErrorRate: 1e-7}, 100, 2_000_000},
	} {
		f := filled(t, test.config, test.items)
		probed, expected := probedRate(f, test.probes), rateOfBits(f)
		require.LessOrEqual(t, probed, test.config.ErrorRate, test.config)
		require.InDelta(t, expected, probed, 4*math.Sqrt(expected/float64(test.probes)), test.config)
	}
}

func TestEstimatedErrorRate(t *testing.T) {
	for _, config := range []Config{{20_000, 0.01, 0, 0}, {20_000, 1e-6, 0, 0}, {5000, 0.01, 2, 0}} {
		require.Zero(t, mustNew(t, config).EstimatedErrorRate())
		for _, items := range []uint64{10_000, 20_000} {
			f := filled(t, config, items)
			require.InEpsilon(t, rateOfBits(f), f.EstimatedErrorRate(), 0.15, config)
		}
	}
	imported := emptyImported(t, 20_000, 0.02, 2)
	addAll(t, imported, numbered("item:", 20_000))
	require.InEpsilon(t, probedRate(imported, 200_000), imported.EstimatedErrorRate(), 0.1)
}

func TestSaltMovesFalsePositives(t *testing.T) {
	probes := numbered("probe:", 50_000)
	first := lookUp(t, filled(t, Config{Capacity: 5000, ErrorRate: 0.01, Salt: 0}, 5000), probes)
	second := lookUp(t, filled(t, Config{Capacity: 5000, ErrorRate: 0.01, Salt: 1}, 5000), probes)
	shared := 0
	for i := range probes {
		shared += oneIf(first[i] && second[i])
	}
	require.Less(t, shared, 15, "chance gives 4 of about 400")
}

func redisBloomBits(rate float64) float64 { return -math.Log(rate/2) / (math.Ln2 * math.Ln2) }

func TestMemoryBesideRedisBloom(t *testing.T) {
	for rate := 1e-2; rate > 0.99e-6; rate *= 0.995 {
		for _, capacity := range []uint64{100_000, 100_037, 250_000, 1e6, 1e8, 1e11} {
			config := Config{Capacity: capacity, ErrorRate: rate, Expansion: 2}
			size, err := config.Size()
			require.NoError(t, err)
			require.LessOrEqual(t, 8*float64(size), 1.02*redisBloomBits(rate)*float64(capacity), config)
		}
	}
}

func TestRoundCostsGiveTheirHalvings(t *testing.T) {
	const lines = 1 << 30
	for halvings := 2.0; halvings < maxProbes+1; halvings += 1.0 / 64 {
		probes, cost := costOf(halvings, 1)
		got := -math.Log2(roundRate(int(probes), lines*lineBits/cost, lines))
		require.GreaterOrEqual(t, got, halvings)
		require.Less(t, got, halvings+0.05)
	}
}

func TestHalvingsRoundUp(t *testing.T) {
	for rate := 0.5; rate > 1e-60; rate *= 0.83 {
		require.InDelta(t, -math.Log2(rate)+0.5/(1<<16), halvingsOf(rate), 0.501/(1<<16))
	}
}
