package bloom

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/filterfile"
	"github.com/weir/weir/internal/slab"
)

// renewAt adds items in batches of that size, and returns the answers for those that it took.
func renewAt(h *Hosted, now int64, items [][]byte, batch int) []bool {
	hashes, added := make([]Hash, len(items)), make([]bool, len(items))
	h.HashAll(hashes, items)
	h.Advance(now)
	for at := 0; at < len(items); at += batch {
		if done, err := h.Renew(hashes[at:min(at+batch, len(items))], added[at:]); err != nil {
			return added[:at+done]
		}
	}
	return added
}

// busyWindow has had bursts and renewals, at a rate that gives false positives.
func busyWindow(t testing.TB, batch int) (h *Hosted, answers []bool) {
	h = new(Hosted)
	require.NoError(t, h.CreateWindow(nil, Config{Capacity: 300, ErrorRate: 0.2, Expansion: 2, Salt: 5}, time.Minute))
	items := numbered("item:", 4000)
	for step := range 30 {
		answers = append(answers, renewAt(h, int64(step)*5000, items[step*50:][:step%7*step*10+1], batch)...)
	}
	return h, answers
}

func TestAWindowIsTheSameHoweverItsAddsAreBatched(t *testing.T) {
	single, want := busyWindow(t, 1)
	for _, batch := range []int{2, 3, 100, 1000} {
		h, got := busyWindow(t, batch)
		require.Equal(t, want, got)
		require.Equal(t, single.AppendState(nil), h.AppendState(nil))
		for i, s := range h.Slabs() {
			require.Equal(t, single.Slabs()[i].Bytes, s.Bytes)
		}
	}
}

func TestAWindowsSharesStayWithinItsRate(t *testing.T) {
	var total float64
	for share := range uint16(maxWindowLayers) {
		total += shareRate(1, share)
	}
	require.Less(t, total, 1.0)
}

// docs/window.md states these bounds.
func TestASteadyWindowTakesLittleMoreThanAPlainFilter(t *testing.T) {
	for _, capacity := range []uint64{100_000, 1_000_000, 1_000_000_000} {
		for _, rate := range []float64{1e-3, 1e-4, 1e-6, 1e-9, 1e-2} {
			config := Config{Capacity: capacity, ErrorRate: rate, Expansion: 2}
			plain, err := config.Size()
			require.NoError(t, err)
			steady, err := config.WindowSize()
			require.NoError(t, err)
			require.Less(t, float64(steady)/float64(plain), 1.7, config)
		}
	}
}

func TestAWindowIsNoLibraryFile(t *testing.T) {
	h, _ := busyWindow(t, 100)
	_, err := h.WriteTo(io.Discard)
	require.ErrorIs(t, err, ErrWindow)
	var file bytes.Buffer
	_, err = filterfile.Write(&file, filterfile.Bloom, h.AppendState(nil), h.Slabs())
	require.NoError(t, err)
	_, err = Read(&file)
	require.ErrorIs(t, err, ErrWindow)
}

func FuzzWindow(f *testing.F) {
	busy, _ := busyWindow(f, 100)
	f.Add(busy.AppendState(nil), uint32(160_000))
	busy.Turn(1 << 40)
	f.Add(busy.AppendState(nil), uint32(0))
	f.Fuzz(func(t *testing.T, record []byte, now uint32) {
		pool, h := &slab.Pool{Limit: 1 << 20}, new(Hosted)
		if h.Restore(pool, record) != nil || h.Window() == 0 {
			return
		}
		h.Rebase(int64(now), 0)
		items := numbered("item:", 200)
		kept := items[:len(renewAt(h, int64(now), items, 50))]
		h.Turn(int64(now) + h.Window().Milliseconds())
		require.NotContains(t, lookUp(t, &h.Filter, kept), false)
		require.NoError(t, new(Hosted).Restore(nil, h.AppendState(nil)))
		require.Equal(t, h.Size(), pool.Used())
		h.Release()
		require.Zero(t, pool.Used())
	})
}

// BenchmarkWindowLookup asks a window at its steady size for items of which half are present.
func BenchmarkWindowLookup(b *testing.B) {
	for _, rate := range []float64{0.01, 0.001} {
		b.Run(fmt.Sprint(rate), func(b *testing.B) {
			const capacity, batchItems = 1 << 20, 128
			h, batch, rng := new(Hosted), newKeys(batchItems), rand.New(rand.NewPCG(1, 1))
			require.NoError(b, h.CreateWindow(nil, Config{Capacity: capacity, ErrorRate: rate, Expansion: 2}, time.Hour))
			const held = capacity * 9 / 8
			for first := int64(0); first < held; first += batchItems {
				renewAt(h, first*time.Hour.Milliseconds()/capacity, batch.number(uint64(first), 1<<32), batchItems)
			}
			asked, found := newKeys(1<<16), make([]bool, batchItems)
			for i := range asked {
				asked[i:i+1].number(rng.Uint64N(2*held), 1<<32)
			}
			b.ResetTimer()
			for done := 0; done < b.N; done += batchItems {
				h.ContainsAll(asked[done%len(asked):][:batchItems], found)
			}
		})
	}
}
