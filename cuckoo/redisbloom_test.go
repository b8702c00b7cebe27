package cuckoo

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/slab"
	"github.com/weir/weir/internal/testing/dumpfixture"
)

func eachFixture(t *testing.T, test func(t *testing.T, fixture dumpfixture.Fixture, loaded *Filter)) {
	t.Helper()
	paths, err := filepath.Glob("testdata/cf-*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			fixture := dumpfixture.Load(t, path)
			f, err := importIn(roomyPool(), fixture.Header())
			require.NoError(t, err)
			fill(f, fixture.Data())
			test(t, fixture, f)
		})
	}
}

func TestDumpsAnswerAsRedisBloomDid(t *testing.T) {
	eachFixture(t, func(t *testing.T, fixture dumpfixture.Fixture, f *Filter) {
		assert.True(t, f.Imported())
		assert.Equal(t, fixture.Header(), f.redisBloomHeader())
		assert.Equal(t, fixture.Data(), data(f))
		for field, value := range map[string]uint64{
			"Number of buckets": f.Buckets(), "Number of filters": uint64(f.Tables()),
			"Number of items inserted": f.Count(), "Number of items deleted": f.Deletes(),
			"Bucket size": uint64(f.Config().BucketSize), "Expansion rate": uint64(f.Config().Expansion),
			"Max iterations": uint64(f.Config().MaxIterations),
		} {
			assert.Equal(t, fixture.Info[field], int64(value), field)
		}
		assert.Equal(t, fixture.FalsePositives, fixture.Positives(lookUp(f, fixture.Probes)))
		assert.InEpsilon(t, share(f, 0, 100_000), f.EstimatedErrorRate(), 0.35)

		f = clone(t, nil, f)
		addAll(t, f, fixture.More)
		kept := fixture.Inserted[:len(fixture.Inserted)-len(fixture.Deleted)]
		for _, item := range slices.Concat(kept, fixture.More) {
			require.True(t, f.Delete(item))
		}
		assert.Zero(t, f.Count())
	})
}

// The same bytes show that adding, eviction, growth, deleting and compaction are RedisBloom's.
func TestRedoingADumpGivesItsBytes(t *testing.T) {
	eachFixture(t, func(t *testing.T, fixture dumpfixture.Fixture, loaded *Filter) {
		f := createImported(t, nil, header{
			Buckets: loaded.Buckets(), BucketSize: uint16(loaded.Config().BucketSize),
			MaxIterations: loaded.maxIterations, Expansion: loaded.expansion,
		})
		addAll(t, f, fixture.Inserted)
		f.DeleteHashes(hashAll(f, fixture.Deleted), make([]bool, len(fixture.Deleted)))
		assert.Equal(t, fixture.Header(), f.redisBloomHeader())
		assert.Equal(t, fixture.Data(), data(f))
	})
}

func TestImportedCopiesCountASharedBucketTwice(t *testing.T) {
	f := createImported(t, nil, header{Buckets: 1, BucketSize: 2, MaxIterations: 20})
	require.NoError(t, f.Add(item(0)))
	assert.Equal(t, uint64(2), f.Copies(item(0)))
	require.NoError(t, f.Add(item(0)))
	assert.ErrorIs(t, f.Add(item(0)), ErrFull)
}

func TestBadHeaders(t *testing.T) {
	good := header{Buckets: 8, Tables: 2, BucketSize: 2, MaxIterations: 20, Expansion: 2}
	for _, size := range []int{0, 37, 39} {
		_, err := importIn(nil, append(encodeHeader(good), 0)[:size])
		require.ErrorIs(t, err, ErrHeaderSize)
	}
	for i, spoil := range []func(*header){
		func(h *header) { *h = header{} },
		func(h *header) { h.Buckets = 6 },
		func(h *header) { h.Buckets = 1 << 62 },
		func(h *header) { h.Tables = 0 },
		func(h *header) { h.Tables = 64 },
		func(h *header) { h.Tables = math.MaxUint64 },
		func(h *header) { h.BucketSize = 0 },
		func(h *header) { h.BucketSize = 256 },
		func(h *header) { h.MaxIterations = 0 },
		func(h *header) { h.Expansion = 0 },
		func(h *header) { h.Expansion = 3 },
	} {
		h := good
		spoil(&h)
		_, err := importIn(nil, encodeHeader(h))
		require.ErrorIs(t, err, ErrBadHeader, "case %d", i)
	}
	pool := &slab.Pool{Limit: 47}
	_, err := importIn(pool, encodeHeader(good))
	require.ErrorIs(t, err, slab.ErrNoMemory)
	assert.Zero(t, pool.Used())
}

func FuzzFromRedisBloom(f *testing.F) {
	f.Add(encodeHeader(header{Items: 2, Buckets: 8, Tables: 2, BucketSize: 2, MaxIterations: 20, Expansion: 2}), []byte{27, 0, 230})
	f.Fuzz(func(t *testing.T, header, bytes []byte) {
		exercise(t, bytes, func(pool *slab.Pool) (*Filter, error) {
			filter, err := importIn(pool, header)
			if err == nil {
				require.Equal(t, header, filter.redisBloomHeader())
			}
			return filter, err
		})
	})
}
