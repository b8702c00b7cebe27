package bloom

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/slab"
)

// keys is a reusable batch of 16-byte items.
type keys [][]byte

func newKeys(count int) keys {
	k, data := make(keys, count), make([]byte, 16*count)
	for i := range k {
		k[i] = data[16*i:][:16]
	}
	return k
}

// number makes the items first, first+1 and so on, modulo a power of two.
func (k keys) number(first, modulus uint64) keys {
	for i, item := range k {
		binary.LittleEndian.PutUint64(item, (first+uint64(i))&(modulus-1))
	}
	return k
}

type workload struct {
	name  string
	items uint64 // a power of two
	empty func(*testing.B) *Filter
}

func workloads() []workload {
	native := func(capacity uint64, rate float64) func(*testing.B) *Filter {
		return func(b *testing.B) *Filter {
			f, err := newIn(&slab.Pool{Limit: math.MaxInt64}, Config{Capacity: capacity, ErrorRate: rate, Expansion: 2})
			require.NoError(b, err)
			return f
		}
	}
	return []workload{
		{"1M", 1 << 20, native(1<<20, 0.01)},
		{"1M-strict", 1 << 20, native(1<<20, 1e-6)},
		{"1M-grown", 1 << 20, native(100, 0.01)},
		{"1M-imported", 1 << 20, func(b *testing.B) *Filter { return emptyImported(b, 1<<20, 0.01, 2) }},
		{"128M", 1 << 27, native(1<<27, 0.01)},
	}
}

func (w workload) filled(b *testing.B) *Filter {
	f, batch, added := w.empty(b), newKeys(1024), make([]bool, 1024)
	for first := uint64(0); first < w.items; first += 1024 {
		if _, err := f.AddAll(batch.number(first, w.items), added); err != nil {
			b.Fatal(err)
		}
	}
	return f
}

func BenchmarkAddAll(b *testing.B) {
	for _, w := range workloads() {
		b.Run(w.name, func(b *testing.B) {
			for b.Loop() {
				w.filled(b).release()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(uint64(b.N)*w.items), "ns/item")
		})
	}
}

// Half of the items are present, in no pattern. The time includes writing them.
func BenchmarkContainsAll(b *testing.B) {
	for _, w := range workloads() {
		b.Run(w.name, func(b *testing.B) {
			f := w.filled(b)
			defer f.release()
			for _, count := range []int{1, 2, 4, 8, 100} {
				b.Run(sprint(count), func(b *testing.B) {
					batch, found, random := newKeys(count), make([]bool, count), uint64(1)
					for b.Loop() {
						for _, item := range batch {
							random = random*6364136223846793005 + 1
							binary.LittleEndian.PutUint64(item, random>>32&(2*w.items-1))
						}
						f.ContainsAll(batch, found)
					}
					b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/item")
				})
			}
		})
	}
}

func BenchmarkNew(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		if _, err := New(Config{Capacity: 100, ErrorRate: 0.01, Expansion: 2}); err != nil {
			b.Fatal(err)
		}
	}
}
