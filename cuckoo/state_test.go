package cuckoo

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/slab"
)

// workedFilter has grown, evicted, counted, deleted and compacted.
func workedFilter(t testing.TB, cfg Config) *Filter {
	t.Helper()
	f, n := &createReleased(t, nil, cfg).Filter, int(cfg.Capacity)
	addRange(t, f, 0, 5*n)
	addAll(t, f, slices.Repeat(items(0, n/10+2), 12))
	f.DeleteHashes(hashAll(f, items(n, 4*n)), make([]bool, 3*n))
	f.Compact()
	return f
}

// These bytes are the stored format, and a log is replayed on top of them. If they
// change, filters that are already stored lose items.
func TestGoldenBytes(t *testing.T) {
	small := &createReleased(t, nil, Config{Capacity: 4, Expansion: 2, Salt: 1}).Filter
	addAll(t, small, append(slices.Repeat([][]byte{[]byte("oak")}, 10), []byte("ash"), []byte("elm")))
	assert.Equal(t, "23e9000000000000000000000000000031d100000000a366a366000000000000", hex.EncodeToString(data(small)))
	assert.Equal(t, "010004000000000000000004f403020100000000000000040c000110040102a3cd0108", hex.EncodeToString(small.AppendState(nil)))

	for digest, cfg := range map[string]Config{
		"058f7c2eb147f63d": {Capacity: 1000, Expansion: 2, Salt: 2},
		"1d8b7d4e2064ef1e": {Capacity: 1000, Expansion: 1, ErrorRate: 0.01, BucketSize: 3, Salt: 3},
		"c724b6938e46a3a4": {Capacity: 1000, Expansion: 4, ErrorRate: 1e-7, BucketSize: 1, MaxIterations: 20},
	} {
		assert.Equal(t, digest, fmt.Sprintf("%.8x", sha256.Sum256(everything(workedFilter(t, cfg)))))
	}
}

func TestBadStates(t *testing.T) {
	good := func() state {
		return state{
			Config:  Config{Capacity: 4, BucketSize: 4, MaxIterations: 1, Expansion: 2},
			buckets: 2,
			tables:  []tableState{{bits: 8}, {9, 2, []counterState{{counterKey{0, 2}, 1}, {counterKey{1, 2}, 1}}, false}},
		}
	}
	restore := func(s state, limit int64) error {
		pool := &slab.Pool{Limit: limit}
		_, err := restoreIn(pool, codec.Append(nil, s.fields))
		assert.Equal(t, err == nil, pool.Used() > 0)
		return err
	}
	require.NoError(t, restore(good(), 8+18+2*counterSize))
	require.ErrorIs(t, restore(good(), 8+18+2*counterSize-1), slab.ErrNoMemory)
	for i, spoil := range []func(*state){
		func(s *state) { s.Capacity = 9 },
		func(s *state) { s.ErrorRate = math.NaN() },
		func(s *state) { s.BucketSize = 0 },
		func(s *state) { s.Capacity, s.BucketSize = 1, 1 },
		func(s *state) { s.Expansion = 0 },
		func(s *state) { s.Expansion = 3 },
		func(s *state) { s.imported = true },
		func(s *state) { s.buckets = 3 },
		func(s *state) { s.buckets = 1 << 63 },
		func(s *state) { s.tables = nil },
		func(s *state) { s.tables[1].doubled = true },
		func(s *state) { s.Expansion, s.tables[0].doubled = 1, true },
		func(s *state) { s.tables[0].bits = 0 },
		func(s *state) { s.tables[1].bits = 7 },
		func(s *state) { s.tables[1].bits = 33 },
		func(s *state) { s.tables[1].used = 17 },
		func(s *state) { s.tables[1].counters[1].bucket = 0 },
		func(s *state) { s.tables[1].counters[1].bucket = 4 },
		func(s *state) { s.tables[1].counters[1].fingerprint = 512 },
		func(s *state) { s.tables[1].counters[1].copies = 0 },
	} {
		s := good()
		spoil(&s)
		require.ErrorIs(t, restore(s, math.MaxInt64), ErrBadState, "case %d", i)
	}

	record := workedFilter(t, Config{Capacity: 20, Expansion: 2}).AppendState(nil)
	for size := range record {
		_, err := restoreIn(nil, record[:size])
		require.ErrorIs(t, err, ErrBadState)
	}
	record[0]++
	_, err := restoreIn(nil, record)
	assert.ErrorContains(t, err, "version 2")
}

// exercise checks that whatever loads keeps new items, its accounts and a state that restores.
func exercise(t *testing.T, bytes []byte, load func(*slab.Pool) (*Filter, error)) {
	t.Helper()
	pool := &slab.Pool{Limit: 1 << 12}
	if f, err := load(pool); err == nil {
		fill(f, bytes)
		f.LimitTables(20)
		batch := slices.Repeat(items(0, 15), 3)
		f.DeleteHashes(hashAll(f, batch), make([]bool, len(batch)))
		done, _ := f.AddHashes(hashAll(f, batch), make([]bool, len(batch)))
		f.Compact()
		require.NotContains(t, lookUp(f, batch[:done]), false)
		require.False(t, math.IsNaN(f.EstimatedErrorRate()))
		require.Equal(t, f.Size(), pool.Used())
		require.Equal(t, everything(f), everything(clone(t, nil, f)))
		f.release()
	}
	require.Zero(t, pool.Used())
}

func FuzzRestore(f *testing.F) {
	for _, filter := range []*Filter{
		workedFilter(f, Config{Capacity: 8, Expansion: 2}),
		workedFilter(f, Config{Capacity: 8, Expansion: 1, BucketSize: 3, ErrorRate: 0.1}),
		createImported(f, nil, header{Buckets: 4, BucketSize: 2, MaxIterations: 20, Expansion: 1}),
	} {
		f.Add(filter.AppendState(nil), data(filter))
		f.Add(filter.AppendState(nil), slices.Repeat([]byte{1}, 500))
	}
	f.Fuzz(func(t *testing.T, record, bytes []byte) {
		exercise(t, bytes, func(pool *slab.Pool) (*Filter, error) { return restoreIn(pool, record) })
	})
}
