package cuckoo

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/slab"
)

func TestConfigIsCompleted(t *testing.T) {
	cfg := Config{Capacity: 1000, ErrorRate: 0.01, Expansion: 5, Salt: 7}
	f := create(t, nil, cfg)
	assert.Equal(t, Config{Capacity: 1000, ErrorRate: 0.01, BucketSize: 4, MaxIterations: 500, Expansion: 8, Salt: 7}, f.Config())
	size, err := cfg.Size()
	require.NoError(t, err)
	assert.Equal(t, int64(size), f.Size())
	assert.Nil(t, f.redisBloomHeader())

	addRange(t, f, 0, 2000)
	assert.Equal(t, uint64(9000), f.Capacity())
}

func TestBadConfigs(t *testing.T) {
	for message, configs := range map[string][]Config{
		"capacity":          {{}},
		"between 0 and 1":   {{Capacity: 1, ErrorRate: 1}, {Capacity: 1, ErrorRate: -1}, {Capacity: 1, ErrorRate: math.NaN()}, {Capacity: 1, ErrorRate: math.Inf(1)}},
		"bucket size":       {{Capacity: 1, BucketSize: -1}, {Capacity: 1, BucketSize: 256}},
		"max iterations":    {{Capacity: 1, MaxIterations: -1}, {Capacity: 1, MaxIterations: 65536}},
		"expansion":         {{Capacity: 1, Expansion: -1}, {Capacity: 1, Expansion: 32769}},
		"not enough memory": {{Capacity: 1 << 40}, {Capacity: math.MaxUint64}, {Capacity: math.MaxUint64, BucketSize: 255}},
	} {
		for _, cfg := range configs {
			_, err := New(cfg)
			require.ErrorContains(t, err, message)
			_, err = cfg.Size()
			require.ErrorContains(t, err, message)
		}
	}
}

func TestTheLeastErrorRateNamedIsPossible(t *testing.T) {
	for size := 1; size <= 255; size++ {
		cfg := Config{Capacity: 1, BucketSize: size, ErrorRate: math.SmallestNonzeroFloat64, Expansion: 2}
		_, err := New(cfg)
		require.ErrorIs(t, err, ErrErrorRate)
		_, err = fmt.Sscanf(err.Error(), "error rate is too low: the least possible with a bucket size of %d is %g", new(int), &cfg.ErrorRate)
		require.NoError(t, err)
		assert.Equal(t, uint8(maxBits), create(t, nil, cfg).newest().bits)
	}
}

func TestMemoryIsRefusedBeforehand(t *testing.T) {
	pool := &slab.Pool{Limit: 10_000}
	_, err := newIn(pool, Config{Capacity: 10_000})
	require.ErrorIs(t, err, slab.ErrNoMemory)
	assert.Zero(t, pool.Used())

	f := create(t, pool, neverReserved)
	done, err := f.AddHashes(hashAll(f, items(0, 2000)), make([]bool, 2000))
	require.ErrorIs(t, err, slab.ErrNoMemory)
	assert.Equal(t, uint64(done), f.Count())
	assert.Equal(t, 1, f.Tables())

	pool.Limit *= 2
	addRange(t, f, done, 2000)
	assert.InDelta(t, 1, share(f, 0, 2000), 0)
}

func TestOneItemManyTimes(t *testing.T) {
	hot := []byte("hot")
	for _, copies := range []int{125, scaled(1_000_000)} {
		for name, others := range map[string]func(*Filter) bool{
			"empty":       func(*Filter) bool { return false },
			"at capacity": func(f *Filter) bool { return f.Count() < f.Capacity() },
			"full":        func(f *Filter) bool { return f.Count() < f.newest().limit-1 },
		} {
			f := create(t, roomyPool(), neverReserved)
			for n := 0; others(f); n++ {
				require.NoError(t, f.Add(item(n)))
			}
			count, size, batch := f.Count(), f.Size(), slices.Repeat([][]byte{hot}, copies)
			addAll(t, f, batch)
			assert.Equal(t, uint64(copies), f.Copies(hot), name)
			assert.Equal(t, size+counterSize, f.Size(), name)

			deleted := make([]bool, copies)
			f.DeleteHashes(hashAll(f, batch), deleted)
			assert.False(t, slices.Contains(deleted, false), name)
			assert.False(t, f.Contains(hot) || f.Delete(hot), name)
			assert.Equal(t, count, f.Count(), name)
			assert.Equal(t, size, f.Size(), name)
		}
	}
}

func TestManyItemsSeveralTimes(t *testing.T) {
	const capacity = 6000
	for _, copies := range []int{2, 3, 5, 8, 20} {
		for _, total := range []int{capacity, 5 * capacity} {
			distinct := items(0, total/copies)
			inRounds := slices.Repeat(distinct, copies)
			inRuns := slices.SortedFunc(slices.Values(inRounds), slices.Compare)
			for _, order := range [][][]byte{inRounds, inRuns} {
				f := create(t, nil, Config{Capacity: capacity, Expansion: DefaultExpansion})
				addAll(t, f, order)
				assert.LessOrEqual(t, f.Capacity(), uint64(2*total-capacity), "%d copies", copies)
				assert.Less(t, f.Size(), int64(15*total), "%d copies", copies)
				var counted uint64
				for _, item := range distinct {
					counted += f.Copies(item)
				}
				assert.InEpsilon(t, total, counted, 0.01)
			}
		}
	}
}

func TestACountedItemOutlivesItsNeighbour(t *testing.T) {
	f := create(t, nil, Config{Capacity: 4, ErrorRate: 0.5})
	neighbour := item(0)
	addAll(t, f, slices.Repeat([][]byte{neighbour}, 20))
	twins := slices.DeleteFunc(items(1, 20_000), func(item []byte) bool { return !f.Contains(item) })
	require.NoError(t, f.Add(twins[0]))
	require.Len(t, f.newest().counters, 1)
	for range 20 {
		require.True(t, f.Delete(neighbour))
		require.True(t, f.Contains(twins[0]))
	}
	assert.Equal(t, uint64(1), f.Copies(twins[0]))
}

// A full filter counts more copies of what it holds, so only a false positive gets in.
func TestFullFiltersRefuseWhatTheyDoNotHold(t *testing.T) {
	salts := scaled(10_000)
	for _, c := range []struct {
		cfg     Config
		prefix  string
		offered int
		late    string
		tries   int
		refusal error
	}{
		{Config{Capacity: 4}, "f", 80, "x", 23, ErrFull},
		{Config{Capacity: 4, BucketSize: 2, MaxIterations: 20, Expansion: 1}, "s", 200, "late", 1, ErrTooManyTables},
	} {
		var offered [][]byte
		for n := range c.offered {
			offered = append(offered, fmt.Append(nil, c.prefix, n))
		}
		admitted := 0
		for salt := range salts {
			c.cfg.Salt = uint64(salt)
			f, err := New(c.cfg)
			require.NoError(t, err)
			f.LimitTables(2)
			for _, item := range offered {
				_ = f.Add(item)
			}
			require.True(t, f.Contains(offered[0]))
			if f.Contains([]byte(c.late)) {
				admitted++
				continue
			}
			for range c.tries {
				require.Same(t, c.refusal, f.Add([]byte(c.late)))
			}
		}
		assert.LessOrEqual(t, admitted, 1+salts/2500)
	}
}

// At its limit a table refuses without a search, so a full filter must get there soon.
func TestAFullFilterStopsSearching(t *testing.T) {
	for _, bucketSize := range []int{1, 2, 3, 4, 16} {
		for _, iterations := range []int{1, 20, 65535} {
			f := create(t, nil, Config{Capacity: 10_000, BucketSize: bucketSize, MaxIterations: iterations})
			for _, item := range items(0, 14_000) {
				_ = f.Add(item)
			}
			assert.GreaterOrEqual(t, f.newest().load(), f.newest().limit, "%+v", f.Config())
		}
	}
}

func TestASmallFilterGrowsAndCompacts(t *testing.T) {
	all := items(0, 24)
	for salt := range scaled(2000) {
		f := create(t, nil, Config{Capacity: 8, Expansion: 2, Salt: uint64(salt)})
		addAll(t, f, all)
		require.True(t, f.Delete(all[0]) && f.Delete(all[23]))
		f.Compact()
		require.NotContains(t, lookUp(f, all[1:23]), false)
	}
}

func TestCompactDropsTables(t *testing.T) {
	f := create(t, roomyPool(), neverReserved)
	addRange(t, f, 0, 20_000)
	require.Equal(t, 5, f.Tables())
	f.DeleteHashes(hashAll(f, items(0, 17_000)), make([]bool, 17_000))
	assert.Equal(t, uint64(17_000), f.Deletes())
	f.Compact()
	assert.Equal(t, 2, f.Tables())
	assert.InDelta(t, 1, share(f, 17_000, 20_000), 0)
}

func TestChurnReusesOlderTables(t *testing.T) {
	f := create(t, nil, Config{Capacity: 1000, Expansion: 1})
	addRange(t, f, 0, 2500)
	for n := range scaled(100_000) {
		require.NoError(t, f.Add(item(2500+n)))
		require.True(t, f.Delete(item(n)))
	}
	assert.Equal(t, 3, f.Tables())
}

func TestLookupsShareAFilterAndDoNotAllocate(t *testing.T) {
	for _, f := range []*Filter{
		create(t, nil, neverReserved),
		create(t, nil, Config{Capacity: 1024, ErrorRate: 1e-3, Expansion: 2}),
		createImported(t, nil, header{Buckets: 512, BucketSize: 2, MaxIterations: 20, Expansion: 1}),
	} {
		addRange(t, f, 0, 5000)
		batch, found := items(4900, 5100), make([]bool, 200)
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			f.ContainsAll(batch, found)
			f.ContainsAll(batch[:1], found)
		}))
		var readers sync.WaitGroup
		for range 4 {
			readers.Go(func() { assert.Equal(t, found, lookUp(f, batch)) })
		}
		readers.Wait()
	}
}
