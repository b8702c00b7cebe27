package bloom

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/slab"
)

func TestRefusedConfigs(t *testing.T) {
	for text, configs := range map[string][]Config{
		"capacity":        {{ErrorRate: 0.01}},
		"between 0 and 1": {{1, 0, 2, 0}, {1, 1, 2, 0}, {1, -0.5, 2, 0}, {1, math.NaN(), 2, 0}, {1, math.Inf(1), 2, 0}},
		"at least 1e-24":  {{1, 1e-300, 2, 0}, {1, math.SmallestNonzeroFloat64, 0, 0}},
		"expansion":       {{1, 0.01, -1, 0}},
		"memory":          {{math.MaxUint64, 0.999, 0, 0}, {1 << 40, 0.01, 2, 0}},
	} {
		for _, config := range configs {
			_, err := New(config)
			require.ErrorContains(t, err, text)
			_, err = config.Size()
			require.ErrorContains(t, err, text)
		}
	}
}

func TestPoolIsChargedBeforehand(t *testing.T) {
	config := Config{Capacity: 1000, ErrorRate: 1e-9, Expansion: 2, Salt: 7}
	size, err := config.Size()
	require.NoError(t, err)
	pool := &slab.Pool{Limit: int64(size) - 1}
	_, err = newIn(pool, config)
	require.ErrorIs(t, err, slab.ErrNoMemory)

	pool.Limit++
	f, err := newIn(pool, config)
	require.NoError(t, err)
	require.Equal(t, config, f.Config())
	items, added := numbered("item:", 1100), make([]bool, 1100)
	done, err := f.AddAll(items, added)
	require.ErrorIs(t, err, slab.ErrNoMemory)
	require.Equal(t, 1000, done)

	pool.Limit *= 4
	addAll(t, f, items[done:])
	require.EqualValues(t, 3000, f.Capacity())
	require.Equal(t, pool.Used(), f.Size())
	f.release()
	require.Zero(t, pool.Used())
}

func TestRefusalChangesNothing(t *testing.T) {
	for expansion, want := range map[int]error{0: ErrFull, 1 << 40: ErrNoMemory, math.MaxInt: ErrNoMemory} {
		f := mustNew(t, Config{Capacity: 14, ErrorRate: 1e-12, Expansion: expansion})
		items := numbered("item:", 20)
		addAll(t, f, items[:14])
		state, bits := f.AppendState(nil), bitsOf(f)

		added := slices.Repeat([]bool{true}, len(items))
		done, err := f.AddAll(items, added)
		require.ErrorIs(t, err, want)
		require.Equal(t, 14, done)
		require.NotContains(t, added[:done], true)
		_, err = f.Add(items[14])
		require.ErrorIs(t, err, want)
		require.Equal(t, state, f.AppendState(nil))
		require.Equal(t, bits, bitsOf(f))
	}
}

func TestGrowsOnlyForANewItem(t *testing.T) {
	f := mustNew(t, Config{Capacity: 14, ErrorRate: 1e-12, Expansion: 7})
	items := numbered("item:", 15)
	addAll(t, f, slices.Repeat(items[:14], 2))
	require.Len(t, f.Layers(), 1)
	addAll(t, f, items)
	require.Len(t, f.Layers(), 2)
	require.EqualValues(t, 112, f.Capacity())
	require.EqualValues(t, 15, f.Count())
}

func TestTouchesLinesBeforeChangingThem(t *testing.T) {
	for _, empty := range []*Filter{mustNew(t, Config{Capacity: 100_000, ErrorRate: 1e-4}), emptyImported(t, 100_000, 1e-4, 2)} {
		pool := &slab.Pool{Limit: 1 << 20}
		f, err := restoreIn(pool, empty.AppendState(nil))
		require.NoError(t, err)
		items := numbered("item:", 2000)
		addAll(t, f, items[:1000])
		before, image := bitsOf(f), f.slabs()[0].Freeze()

		addAll(t, f, items[:1000])
		require.Zero(t, pool.Dirty(), "adding items again changes no line")
		addAll(t, f, items)
		var frozen []byte
		for _, page := range image.Pages {
			frozen = image.AppendPage(frozen, page)
		}
		require.Equal(t, before, frozen)
	}
}

func TestBeyondFourBillionBits(t *testing.T) {
	const low, high = 512 << 20, 128 << 20
	for _, small := range []*Filter{mustNew(t, Config{Capacity: 10_000, ErrorRate: 0.01}), emptyImported(t, 10_000, 0.01, 2)} {
		f, err := buildIn(&slab.Pool{Limit: low + high}, small.Config(), small.origin(), shape{small.layers()[0].geometry, low + high})
		require.NoError(t, err)
		items := numbered("item:", 5000)
		addAll(t, f, items)
		require.NotContains(t, lookUp(t, f, items), false)
		require.NotContains(t, lookUp(t, f, numbered("probe:", 5000)), true)

		used := high - bytes.Count(f.slabs()[0].Bytes[low:], []byte{0})
		require.InEpsilon(t, len(items)*f.Layers()[0].Probes/5, used, 0.15, "the last fifth has its share")
		f.release()
	}
}

func TestConcurrentReaders(t *testing.T) {
	f, items := mustNew(t, Config{Capacity: 100, ErrorRate: 0.01, Expansion: 2}), numbered("item:", 1000)
	addAll(t, f, items)
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			found := make([]bool, len(items))
			f.ContainsAll(items, found)
			assert.NotContains(t, found, false)
		})
	}
	readers.Wait()
}

func TestAllocations(t *testing.T) {
	config := Config{Capacity: 1000, ErrorRate: 0.01, Expansion: 2}
	require.LessOrEqual(t, testing.AllocsPerRun(10, func() { _, _ = New(config) }), 3.0)
	items, found := numbered("item:", 300), make([]bool, 300)
	for _, f := range []*Filter{mustNew(t, config), emptyImported(t, 1000, 0.01, 2)} {
		require.Zero(t, testing.AllocsPerRun(10, func() {
			for _, count := range []int{0, 1, 300} {
				_, _ = f.AddAll(items[:count], found)
				f.ContainsAll(items[:count], found)
			}
		}))
	}
}

func TestKernelsEqualTheirTwins(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for trial := range 400 {
		lines := make([]byte, (1+random.IntN(50))*slab.LineSize)
		for at := 0; at < len(lines); at += 8 {
			binary.LittleEndian.PutUint64(lines[at:], random.Uint64()|random.Uint64()|random.Uint64())
		}
		var want batch
		var list []uint8
		for i := range want.hashes {
			want.hashes[i] = Hash{H1: random.Uint64(), H2: random.Uint64()}
			if random.IntN(50) < trial/8 {
				list = append(list, uint8(i))
			}
		}
		got, key, probes := want, random.Uint64(), uint8(1+trial%maxProbes)
		aimBlockedGo(&want, lines, key, list)
		aimBlocked(&got, lines, key, list)
		require.Equal(t, want, got)

		wantAll, gotAll := want, got
		locateBlockedGo(&wantAll, len(lines), key, len(list)/3, len(list))
		locateBlocked(&gotAll, len(lines), key, len(list)/3, len(list))
		require.Equal(t, wantAll, gotAll)

		twin := slices.Clone(list)
		require.Equal(t, twin[:siftBlockedGo(&want, lines, probes, twin)], list[:siftBlocked(&got, lines, probes, list)])
	}
}

// A replay may split a run of adds differently, and must dirty and keep the same lines.
func TestBatchedAddsEqualSingleOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for trial := range 96 {
		s := shape{geometry{capacity: 1 + random.Uint64N(600), rounds: uint16(1 + trial%3), probes: uint8(1 + trial%maxProbes)},
			slab.LineSize << random.IntN(15)}
		config := Config{ErrorRate: 0.01, Expansion: 2, Salt: random.Uint64()}
		var pair [2]*Filter
		for i := range pair {
			var err error
			pair[i], err = buildIn(&slab.Pool{Limit: 1 << 30}, config, nil, s)
			require.NoError(t, err)
		}
		single, batched := pair[0], pair[1]
		for range 4 {
			hashes := make([]Hash, random.IntN(300))
			want, got := make([]bool, len(hashes)), make([]bool, len(hashes))
			for i := range hashes {
				hashes[i] = murmur.Sum(binary.AppendUvarint(nil, random.Uint64N(500)))
			}
			before, images := slices.Clone(batched.slabs()[0].Bytes), [2]slab.Image{single.slabs()[0].Freeze(), batched.slabs()[0].Freeze()}
			require.Equal(t, images[0].Pages, images[1].Pages)
			for i, h := range hashes {
				want[i], _ = single.addHash(h, doubleWhenDeep)
			}
			_, err := batched.AddHashes(hashes, got)
			require.NoError(t, err)
			require.Equal(t, want, got)
			for _, page := range images[1].Pages {
				require.True(t, bytes.HasPrefix(before[page*slab.PageSize:], images[1].AppendPage(nil, page)))
			}
			images[0].Close(true)
			images[1].Close(true)
		}
		require.Equal(t, single.AppendState(nil), batched.AppendState(nil))
		for i, memory := range single.slabs() {
			require.Equal(t, memory.Bytes, batched.slabs()[i].Bytes)
		}
	}
}
