package cuckoo

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/slab"
)

func createTable(t *testing.T, s shape) *table {
	t.Helper()
	tables := make([]table, 1)
	var err error
	tables[0], err = newTable(s)
	require.NoError(t, err)
	require.NoError(t, new(Filter).build(roomyPool(), blueprint{tables: tables}))
	return &tables[0]
}

func TestSlotsAgreeWithAnArray(t *testing.T) {
	for width := uint8(1); width <= maxBits; width++ {
		for _, size := range []int{1, 2, 3, 4, 5, 9, 255} {
			rng, tab := random(size), createTable(t, shape{buckets: 6, bucketSize: uint8(size), bits: width})
			// Values next to each other and at the ends provoke borrows between slots.
			values := []uint64{0, 1, 1 << (width - 1), 1<<width - 1, 1<<width - 2, rng.Uint64N(1 << width)}
			model := make([]uint64, 6*size)
			for range 300 {
				at, value := rng.IntN(len(model)), values[rng.IntN(len(values))]
				model[at] = value
				tab.set(uint64(at/size), at%size, value)

				bucket, wanted := rng.IntN(6), values[rng.IntN(len(values))]
				slot := slices.Index(append(slices.Clone(model[bucket*size:][:size]), wanted), wanted)
				if tab.find(uint64(bucket), wanted) != slot || tab.findPacked(uint64(bucket), wanted) != slot {
					require.Failf(t, "wrong slot", "%d slots of %d bits", size, width)
				}
			}
			for at, value := range model {
				require.Equal(t, value, tab.get(uint64(at/size), at%size))
			}
		}
	}
}

func TestPlainLookupsEqualPackedOnes(t *testing.T) {
	t.Run("32 bits", func(t *testing.T) { requirePlainEqualsPacked(t, create(t, nil, neverReserved)) })
	t.Run("16 bits", func(t *testing.T) { requirePlainEqualsPacked(t, &createReleased(t, nil, neverReserved).Filter) })
}

func requirePlainEqualsPacked(t *testing.T, f *Filter) {
	t.Helper()
	addRange(t, f, 0, 5000)
	for i := range f.tables {
		tab := &f.tables[i]
		inChunks(0, 10_000, func(chunk [][]byte) {
			for hashes := range slices.Chunk(hashAll(f, chunk), batchSize) {
				var words, packed batch
				fast, general := make([]bool, len(hashes)), make([]bool, len(hashes))
				words.probe(tab, f.multiplier, hashes, fast)
				packed.locatePacked(&tab.shape, f.multiplier, hashes)
				packed.probePacked(tab, general)
				requireSameSpots(t, &packed, &words, len(hashes))
				require.Equal(t, general, fast)
			}
		})
	}
}

func requireSameSpots(t *testing.T, want, got *batch, count int) {
	t.Helper()
	require.Equal(t, want.firsts[:count], got.firsts[:count])
	require.Equal(t, want.seconds[:count], got.seconds[:count])
	require.Equal(t, want.fingerprints[:count], got.fingerprints[:count])
}

func TestKernelsEqualTheirTwins(t *testing.T) {
	t.Run("32 bits", requireKernelsEqualTheirTwins[uint32])
	t.Run("16 bits", requireKernelsEqualTheirTwins[uint16])
}

func requireKernelsEqualTheirTwins[S plainSlot](t *testing.T) {
	bucketBytes := plain[S]{}.bucketBytes()
	rng := random(2)
	// Locating reads no bucket, so the largest tables cost only addresses.
	space, err := roomyPool().New(bucketBytes << 33)
	require.NoError(t, err)
	defer space.Release()
	for trial := range 2000 {
		shift := rng.IntN(4)
		buckets := (2 + 2*rng.Uint64N(1<<rng.IntN(30))) << shift
		if trial%10 == 0 {
			buckets = 1<<32 - 16*rng.Uint64N(2)
		}
		hashes, multiplier := make([]Hash, trial%(batchSize+1)), rng.Uint64()>>(trial%2*63)|1
		for i := range hashes {
			values := []uint64{0, 1<<64 - 1, 1<<32 - 1, rng.Uint64(), rng.Uint64(), rng.Uint64()}
			hashes[i] = Hash{H1: values[rng.IntN(len(values))], H2: values[rng.IntN(len(values))]}
		}
		var want, got batch
		large := plain[S]{space.Bytes[:bucketBytes*buckets], 1<<shift - 1}
		large.fetchPortable(&want, multiplier, hashes, 0, true)
		split := len(hashes) / 2 &^ 7
		large.fetch(&got, multiplier, hashes[:split], 0, true)
		large.fetch(&got, multiplier, hashes, split, false)
		requireSameSpots(t, &want, &got, len(hashes))

		// These fingerprints share halves and provoke borrows, so most compares nearly match.
		largest := uint64(^S(0))
		fingerprints := []uint64{0, 1, 2, largest, largest - 1, largest / 2, largest/2 + 1, largest/2 + 2, 255, 256}
		small := plain[S]{bytes: make([]byte, 16*bucketBytes)}
		for slot := range uint64(16 * plainBucketSize) {
			small.put(slot*small.slotBytes(), pick(rng, fingerprints...))
		}
		for i := range hashes {
			want.firsts[i], want.seconds[i] = bucketBytes*rng.Uint64N(16), bucketBytes*rng.Uint64N(16)
			want.fingerprints[i] = uint32(pick(rng, fingerprints...))
		}
		portable, found := make([]bool, len(hashes)), make([]bool, len(hashes))
		small.probePortable(&want, portable)
		small.probe(&want, found)
		require.Equal(t, portable, found)
	}
}

func TestBatchedAddsChooseTheSameSlots(t *testing.T) {
	for seed := range scaled(400) {
		rng := random(seed)
		cfg := Config{
			Capacity: 1 + rng.Uint64N(1<<rng.IntN(13)), Salt: rng.Uint64(),
			MaxIterations: 1 + rng.IntN(1<<rng.IntN(9)), Expansion: rng.IntN(3),
		}
		total := 3*int(cfg.Capacity) + 100
		if seed/2%2 == 0 { // The other seeds get 16 bits.
			cfg = cfg.withErrorRate()
		}
		if seed == 0 || seed == 2 {
			cfg.Capacity, total = nearSize/2, nearSize/2+10_000
		}
		single, batched := &createReleased(t, roomyPool(), cfg).Filter, &createReleased(t, roomyPool(), cfg).Filter
		distinct := 1 << 40
		if seed%2 == 1 { // copies, and so counters
			distinct = 1 + rng.IntN(total)
		}
		for total > 0 {
			chunk := make([][]byte, rng.IntN(400))
			for i := range chunk {
				chunk[i] = item(rng.IntN(distinct))
			}
			done, err := batched.AddHashes(hashAll(batched, chunk), make([]bool, len(chunk)))
			for _, each := range chunk[:done] {
				if single.Add(each) != nil {
					require.Fail(t, "only a single add was refused", "seed %d", seed)
				}
			}
			total -= len(chunk)
			if done < len(chunk) {
				require.Error(t, err)
				require.Equal(t, err, single.Add(chunk[done]))
			}
		}
		require.True(t, slices.Equal(everything(single), everything(batched)), "seed %d", seed)
		for i, memory := range single.slabs() {
			require.Equal(t, memory.Freeze().Pages, batched.slabs()[i].Freeze().Pages)
		}
	}
}

func TestSpotsNest(t *testing.T) {
	rng := random(1)
	for range scaled(100_000) {
		older := shape{buckets: 2 + 2*rng.Uint64N(1<<rng.IntN(34)), bucketSize: 1, bits: uint8(1 + rng.IntN(16))}
		h := Hash{H1: rng.Uint64(), H2: rng.Uint64()}
		for range 2 {
			newer, err := successor(older, 1<<rng.IntN(3), older.bits+uint8(rng.IntN(9)))
			require.NoError(t, err)
			p, q := newer.locate(h), older.locate(h)
			fromSecond := older.narrow(&newer.shape, newer.spotAt(p.second, p.fingerprint))
			sound := p.first != p.second && max(p.first, p.second) < newer.buckets &&
				q.fingerprint != 0 && p.fingerprint>>newer.bits == 0 &&
				newer.alternate(p.second, p.fingerprint) == p.first &&
				older.narrow(&newer.shape, p) == q && fromSecond.key() == q.key()
			if !sound {
				require.Failf(t, "spots do not nest", "%+v in %+v, %+v in %+v", p, newer.shape, q, older)
			}
			older = newer.shape
		}
	}
}

func TestASlotAcrossTwoPagesTouchesBoth(t *testing.T) {
	tab := createTable(t, shape{buckets: slab.PageSize, bucketSize: 1, bits: 13})
	tab.set(slab.PageSize*8/13, 0, 1<<13-1)
	assert.Equal(t, []int{0, 1}, tab.slab.Freeze().Pages)
}
