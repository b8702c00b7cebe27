package bloom

import (
	"encoding/binary"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/slab"
	"github.com/weir/weir/internal/testing/dumpfixture"
)

func fixtures(t testing.TB) []dumpfixture.Fixture {
	paths, err := filepath.Glob("testdata/bf-*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	var all []dumpfixture.Fixture
	for _, path := range paths {
		all = append(all, dumpfixture.Load(t, path))
	}
	return all
}

func encodeHeader(t testing.TB, head dumpHeader, layers []dumpLayer) []byte {
	header, err := binary.Append(nil, binary.LittleEndian, head)
	require.NoError(t, err)
	header, err = binary.Append(header, binary.LittleEndian, layers)
	require.NoError(t, err)
	return header
}

// emptyImported is what RedisBloom reserves for a scaling filter.
func emptyImported(t testing.TB, capacity uint64, rate float64, expansion uint32) *Filter {
	bitsPerItem := redisBloomBits(rate)
	size := (uint64(float64(capacity)*bitsPerItem) + 63) / 64 * 8
	f, err := importIn(nil, encodeHeader(t, dumpHeader{Layers: 1, Flags: 5, Expansion: expansion}, []dumpLayer{{
		Bytes: size, Bits: 8 * size, ErrorRate: rate / 2, BitsPerItem: bitsPerItem,
		Hashes: uint32(math.Ceil(math.Ln2 * bitsPerItem)), Capacity: capacity,
	}}))
	require.NoError(t, err)
	return f
}

func TestImportedAnswersAsRedisBloom(t *testing.T) {
	for _, fixture := range fixtures(t) {
		t.Run(fixture.Description, func(t *testing.T) {
			f, err := importIn(nil, fixture.Header())
			require.NoError(t, err)
			fill(t, f, fixture.Data())
			f = reloaded(t, f)

			require.True(t, f.Imported())
			require.Equal(t, fixture.Header(), f.redisBloomHeader())
			require.EqualValues(t, fixture.Info["Capacity"], f.Capacity())
			require.EqualValues(t, fixture.Info["Number of items inserted"], f.Count())
			require.EqualValues(t, fixture.Info["Expansion rate"], f.Config().Expansion)
			require.Len(t, f.Layers(), int(fixture.Info["Number of filters"]))
			require.Equal(t, fixture.Reserve[0], sprint(f.Config().ErrorRate))
			require.Equal(t, fixture.Reserve[1], sprint(f.Config().Capacity))
			require.NotContains(t, lookUp(t, f, fixture.Inserted), false)
			require.Equal(t, fixture.FalsePositives, fixture.Positives(lookUp(t, f, fixture.Probes)))

			addAll(t, f, fixture.More)
			require.NotContains(t, lookUp(t, f, slices.Concat(fixture.Inserted, fixture.More)), false)
			require.Equal(t, fixture.FalsePositivesAfterMore, fixture.Positives(lookUp(t, f, fixture.Probes)))
		})
	}
}

func TestImportedGrowsIntoTheSameDump(t *testing.T) {
	for _, fixture := range fixtures(t) {
		t.Run(fixture.Description, func(t *testing.T) {
			head, layers, err := decodeHeader(fixture.Header())
			require.NoError(t, err)
			head.Items, head.Layers, layers[0].Items = 0, 1, 0
			f, err := importIn(nil, encodeHeader(t, head, layers[:1]))
			require.NoError(t, err)

			addAll(t, f, fixture.Inserted)
			require.Equal(t, fixture.Data(), bitsOf(f))
			require.Equal(t, fixture.Header(), f.redisBloomHeader())
		})
	}
}

func TestImportedStopsGrowingWhenItsRateRunsOut(t *testing.T) {
	f := emptyImported(t, 1, 1e-300, 1)
	f.origin().layers[0].errorRate = 0x1p-1050 // 24 halvings from zero
	items := numbered("item:", 200)
	done, err := f.AddAll(items, make([]bool, len(items)))
	require.ErrorIs(t, err, ErrFull)
	require.NotContains(t, lookUp(t, reloaded(t, f), items[:done]), false)
}

func TestRefusedHeaders(t *testing.T) {
	good := dumpfixture.Load(t, "testdata/bf-scaled.json").Header()
	for _, test := range []struct {
		want   error
		text   string
		change func(*dumpHeader, *dumpLayer)
	}{
		{ErrOldLayout, "32-bit", func(h *dumpHeader, _ *dumpLayer) { h.Flags = 1 }},
		{ErrOldLayout, "power of two", func(h *dumpHeader, _ *dumpLayer) { h.Flags = 4 }},
		{ErrOldLayout, "power of two", func(_ *dumpHeader, l *dumpLayer) { l.Log2Bits = 9 }},
		{ErrOldLayout, "flags 7", func(h *dumpHeader, _ *dumpLayer) { h.Flags = 7 }},
		{ErrBadHeader, "unknown flags", func(h *dumpHeader, _ *dumpLayer) { h.Flags = 21 }},
		{ErrBadHeader, "length", func(h *dumpHeader, _ *dumpLayer) { h.Layers = math.MaxUint32 }},
		{ErrBadHeader, "sum", func(h *dumpHeader, _ *dumpLayer) { h.Items++ }},
		{ErrBadHeader, "expansion", func(h *dumpHeader, _ *dumpLayer) { h.Expansion = 0 }},
		{ErrBadHeader, "sizes", func(_ *dumpHeader, l *dumpLayer) { l.Bits += 8 }},
		{ErrBadHeader, "sizes", func(_ *dumpHeader, l *dumpLayer) { l.Bytes += 1 << 61 }},
		{ErrBadHeader, "sizes", func(_ *dumpHeader, l *dumpLayer) { l.Bytes, l.Bits = 0, 0 }},
		{ErrBadHeader, "sizes", func(_ *dumpHeader, l *dumpLayer) { l.Hashes = 0 }},
		{ErrBadHeader, "sizes", func(_ *dumpHeader, l *dumpLayer) { l.Hashes = 1<<16 + 7 }},
		{ErrBadHeader, "sizes", func(_ *dumpHeader, l *dumpLayer) { l.Capacity = math.MaxUint64 }},
		{ErrBadHeader, "error rate", func(_ *dumpHeader, l *dumpLayer) { l.ErrorRate = math.NaN() }},
		{ErrNoMemory, "memory", func(_ *dumpHeader, l *dumpLayer) { l.Bytes, l.Bits = 1<<30, 1<<33 }},
	} {
		head, layers, err := decodeHeader(good)
		require.NoError(t, err)
		test.change(&head, &layers[2])
		pool := &slab.Pool{Limit: 1 << 20}
		_, err = importIn(pool, encodeHeader(t, head, layers))
		require.ErrorIs(t, err, test.want)
		require.ErrorContains(t, err, test.text)
		require.Zero(t, pool.Used())
	}
	for length := range good {
		_, err := importIn(nil, good[:length])
		require.True(t, errors.Is(err, ErrBadHeader) || errors.Is(err, ErrOldDump), "%d bytes: %v", length, err)
	}
}

func FuzzFromRedisBloom(f *testing.F) {
	for _, fixture := range fixtures(f) {
		f.Add(fixture.Header())
	}
	f.Fuzz(func(t *testing.T, header []byte) {
		pool := &slab.Pool{Limit: 1 << 20}
		if filter, err := importIn(pool, header); err == nil {
			require.Equal(t, header, filter.redisBloomHeader())
			exercise(t, filter)
		}
		require.Zero(t, pool.Used())
	})
}
