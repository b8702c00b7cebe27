package bloom

import (
	"crypto/sha256"
	"encoding/hex"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/slab"
)

func grown(t testing.TB) *Filter {
	f := mustNew(t, Config{Capacity: 100, ErrorRate: 0.01, Expansion: 2, Salt: 0x0102030405060708})
	addAll(t, f, numbered("item:", 500))
	return f
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// Stored filters and logs depend on everything here.
func TestFormatIsPinned(t *testing.T) {
	f := mustNew(t, Config{Capacity: 100, ErrorRate: 1e-4, Salt: 1})
	addAll(t, f, [][]byte{[]byte("reed")})
	var set []int
	for bit := range 8 * int(f.Size()) {
		if f.layers()[0].slab.Bytes[bit/8]>>(bit%8)&1 == 1 {
			set = append(set, bit)
		}
	}
	assert.Equal(t, "[31 194 223 237 249 417 1538 1700 1819 1836 1847 1862]", sprint(set))

	f = grown(t)
	assert.Equal(t, "017b14ae47e17a843f02080706050403020103c00164640107c003c801c8010204c0079003c801020500", hex.EncodeToString(f.AppendState(nil)))
	assert.Equal(t, "54d247b5f9139364", digest(bitsOf(f)))

	var shapes []byte
	for rate := 0.25; rate > MinErrorRate; rate *= 0.75 {
		for capacity := uint64(1); capacity < 1e10; capacity *= 7 {
			s, err := blockedShape(capacity, rate)
			require.NoError(t, err)
			shapes = append(shapes, sprint([]uint64{s.size, uint64(s.rounds), uint64(s.probes)})...)
		}
	}
	assert.Equal(t, "e66c187144279e06", digest(shapes))
}

func TestRestoreKeepsShapeAndZeroesBits(t *testing.T) {
	f := grown(t)
	restored, err := restoreIn(nil, f.AppendState([]byte("prefix"))[len("prefix"):])
	require.NoError(t, err)
	require.Equal(t, f.Config(), restored.Config())
	require.Equal(t, f.Layers(), restored.Layers())
	require.Equal(t, make([]byte, f.Size()), bitsOf(restored))
	require.False(t, restored.Imported())
	require.Nil(t, restored.redisBloomHeader())
}

func TestRefusedStates(t *testing.T) {
	good := grown(t).AppendState(nil)
	for name, change := range map[string]func(*state){
		"no layers":       func(s *state) { s.shapes = nil },
		"rate":            func(s *state) { s.config.ErrorRate = math.NaN() },
		"expansion":       func(s *state) { s.config.Expansion = -1 },
		"empty layer":     func(s *state) { s.shapes[2].size = 0 },
		"part of a line":  func(s *state) { s.shapes[2].size++ },
		"past the limit":  func(s *state) { s.shapes[2].size = 1 << 20 },
		"past any limit":  func(s *state) { s.shapes[1].size, s.shapes[2].size = 1<<63, 1<<63 },
		"no rounds":       func(s *state) { s.shapes[2].rounds = 0 },
		"too many rounds": func(s *state) { s.shapes[2].rounds = maxRounds + 1 },
		"no probes":       func(s *state) { s.shapes[2].probes = 0 },
		"too many probes": func(s *state) { s.shapes[2].probes = maxProbes + 1 },
		"overfull":        func(s *state) { s.shapes[2].items = s.shapes[2].capacity + 1 },
		"capacity":        func(s *state) { s.shapes[2].capacity = math.MaxInt64 },
		"half imported":   func(s *state) { s.origin = &origin{} },
	} {
		var s state
		require.NoError(t, codec.Decode(good, s.fields))
		change(&s)
		pool := &slab.Pool{Limit: 1 << 20}
		_, err := restoreIn(pool, codec.Append(nil, s.fields))
		require.Error(t, err, name)
		require.Zero(t, pool.Used(), name)
	}
	for length := range good {
		_, err := restoreIn(nil, good[:length])
		require.ErrorIs(t, err, codec.ErrMalformed)
	}
	good[0]++
	_, err := restoreIn(nil, good)
	require.ErrorContains(t, err, "format version 2")
}

func FuzzRestore(f *testing.F) {
	f.Add(grown(f).AppendState(nil))
	f.Add(mustNew(f, Config{Capacity: 1, ErrorRate: 1e-9, Expansion: 1}).AppendState(nil))
	f.Add(emptyImported(f, 5, 0.01, 2).AppendState(nil))
	f.Fuzz(func(t *testing.T, record []byte) {
		pool := &slab.Pool{Limit: 1 << 20}
		if HasWindow(record) { // see FuzzWindow
			return
		}
		if filter, err := restoreIn(pool, record); err == nil {
			exercise(t, filter)
		}
		require.Zero(t, pool.Used())
	})
}
