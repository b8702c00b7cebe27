package cuckoo

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var neverReserved = Config{Capacity: 1024, Expansion: DefaultExpansion}

// TestAccuracy prints the table in docs/cuckoo.md when run with -v.
func TestAccuracy(t *testing.T) {
	growing := func(capacity int, errorRate float64) Config {
		return Config{Capacity: uint64(capacity), ErrorRate: errorRate, Expansion: DefaultExpansion}
	}
	probes := scaled(2_000_000)
	rows := []string{"\n| capacity | error rate | items | tables | bits an item | estimated | measured |\n|---|---|---|---|---|---|---|"}
	for _, c := range []struct {
		cfg           Config
		items         int
		most, maxBits float64
	}{
		{growing(100_000, 0), 100_000, 2e-9, 35},
		{growing(scaled(2_000_000), 0), scaled(2_000_000), 2e-9, 35},
		{neverReserved, scaled(10_000_000), 3e-8, 72},
		{growing(100_000, 1e-2), 100_000, 1e-2, 12},
		{growing(100_000, 1e-3), 100_000, 1e-3, 15},
		{growing(100_000, 2e-4), 100_000, 2e-4, 18},
		{growing(100_000, 1e-4), 100_000, 1e-4, 19},
		{growing(100_000, 1e-6), 100_000, 1e-6, 26},
		{growing(100_000, 1e-8), 100_000, 1e-8, 32},
		{growing(1024, 1e-2), scaled(1_000_000), 1e-2, 40},
		{growing(1024, 1e-4), scaled(1_000_000), 1e-4, 50},
	} {
		f := create(t, roomyPool(), c.cfg)
		addRange(t, f, 0, c.items)
		bits, estimated, measured := float64(f.Size())*8/float64(c.items), f.EstimatedErrorRate(), share(f, absent, absent+probes)
		row := fmt.Sprintf("| %d | %g | %d | %d | %.2f | %.2e | %.2e |",
			c.cfg.Capacity, c.cfg.ErrorRate, c.items, f.Tables(), bits, estimated, measured)
		rows = append(rows, row)

		noise := (4*math.Sqrt(estimated*float64(probes)) + 2) / float64(probes)
		assert.InDelta(t, estimated, measured, noise, row)
		assert.LessOrEqual(t, estimated, c.most, row)
		assert.LessOrEqual(t, bits, c.maxBits, row)
		assert.Equal(t, c.items > int(c.cfg.Capacity), f.Tables() > 1, row)
		assert.InDelta(t, 1, share(f, 0, c.items), 0, row)
	}
	t.Log(strings.Join(rows, "\n"))
}

// Sampling cannot show a rate of 1e-8 in seconds, but pairs can: n items make
// n*n/2 of them, and each shares a spot as often as a lookup matches one item.
func TestLongFingerprintsCollideAsEstimated(t *testing.T) {
	f := create(t, nil, Config{Capacity: 1, ErrorRate: 1e-8, Expansion: DefaultExpansion})
	first, n := &f.tables[0], scaled(1_000_000)
	seen, collisions := make(map[counterKey]bool, n), 0.0
	for number := range n {
		key := first.locate(f.salted(f.hash(item(number)))).key()
		collisions += float64(bit(seen[key]))
		seen[key] = true
	}
	expected := float64(n) * float64(n) / 2 * first.matchRate(1)
	assert.InDelta(t, expected, collisions, 4*math.Sqrt(expected)+1)
}

func TestErrorRateHoldsThroughGrowth(t *testing.T) {
	for _, bucketSize := range []int{1, 2, 4, 9, 255} {
		for _, expansion := range []int{0, 1, 2, 8} {
			for _, rate := range []float64{0.5, 1e-2, 3e-3, 1e-4, 2e-5} {
				cfg := Config{Capacity: 50, ErrorRate: rate, BucketSize: bucketSize, Expansion: expansion}
				f := create(t, nil, cfg)
				for n := 0; n < scaled(4000) && f.Add(item(n)) == nil && f.newest().bits < maxBits; n++ {
					if f.EstimatedErrorRate() > rate {
						require.Failf(t, "error rate passed", "%+v after %d items", cfg, n)
					}
				}
			}
		}
	}
}

func TestHoldsItsCapacity(t *testing.T) {
	for _, bucketSize := range []int{1, 2, 3, 4, 5, 8, 255} {
		filters, refused := 0, 0
		for _, capacity := range []int{1, 2, 4, 5, 8, 9, 13, 20, 33, 60, 100, 250, 1024, 5000} {
			all := hashAll(create(t, nil, neverReserved), items(0, capacity))
			added := make([]bool, capacity)
			for salt := range min(scaled(40_000)/capacity+1, scaled(1000)) {
				f, err := New(Config{Capacity: uint64(capacity), BucketSize: bucketSize, MaxIterations: 1, Salt: uint64(salt)})
				require.NoError(t, err)
				_, err = f.AddHashes(all, added)
				filters++
				refused += int(bit(err != nil))
			}
		}
		// A few items can block each other in buckets of one or two, at any load.
		allowed := map[int]int{1: filters/100 + 1, 2: filters/1000 + 1}[bucketSize]
		assert.LessOrEqual(t, refused, allowed, "bucket size %d", bucketSize)
	}
}

func TestLargeTablesHoldTheirCapacity(t *testing.T) {
	n := scaled(200_000)
	for _, bucketSize := range []int{1, 2, 3, 4, 16} {
		for _, rate := range []float64{0, 0.5} {
			f := create(t, nil, Config{Capacity: uint64(n), BucketSize: bucketSize, ErrorRate: rate, MaxIterations: 20})
			addRange(t, f, 0, n)
			assert.Less(t, len(f.tables[0].counters), n/200, "%+v", f.Config())
		}
	}
}

func TestSaltsHaveTheirOwnFalsePositives(t *testing.T) {
	probes := items(absent, absent+20_000)
	var answers [2][]bool
	for salt := range answers {
		f := create(t, nil, Config{Capacity: 1000, ErrorRate: 0.05, Salt: uint64(salt)})
		addRange(t, f, 0, 1000)
		answers[salt] = lookUp(f, probes)
	}
	var first, both uint64
	for i := range probes {
		first += bit(answers[0][i])
		both += bit(answers[0][i] && answers[1][i])
	}
	assert.Greater(t, first, uint64(400))
	assert.Less(t, both, first/10)
}
