package cuckoo

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

func perItem(b *testing.B, items int) {
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*items), "ns/item")
}

// benchmarkLookups asks for batches of fresh items, a random half of them present.
func benchmarkLookups(b *testing.B, f *Filter, batch int) {
	held := f.Count()
	b.RunParallel(func(pb *testing.PB) {
		chunk, found, draw := items(0, batch), make([]bool, batch), random(0).Uint64()
		for pb.Next() {
			for _, item := range chunk {
				draw = draw*golden + 1
				binary.LittleEndian.PutUint64(item[8:], scale(draw, 2*held))
			}
			f.ContainsAll(chunk, found)
		}
	})
	perItem(b, batch)
}

func BenchmarkContainsAll(b *testing.B) {
	for _, c := range []struct {
		name   string
		filter *Filter
		items  int
	}{
		{"100k", create(b, roomyPool(), Config{Capacity: 1e5}), 1e5},
		{"10M", create(b, roomyPool(), Config{Capacity: 1e7}), 1e7},
		{"10M at 1e-3", create(b, roomyPool(), Config{Capacity: 1e7, ErrorRate: 1e-3}), 1e7},
		{"10M at 1e-6", create(b, roomyPool(), Config{Capacity: 1e7, ErrorRate: 1e-6}), 1e7},
		{"1M never reserved", create(b, roomyPool(), neverReserved), 1e6},
		{"10M imported", createImported(b, roomyPool(), header{Buckets: 1 << 23, BucketSize: 2, MaxIterations: 20, Expansion: 1}), 1e7},
	} {
		for name, batch := range map[string]int{"1": 1, "100": 100} {
			b.Run(c.name+"/batch of "+name, func(b *testing.B) {
				addRange(b, c.filter, int(c.filter.Count()), c.items)
				b.ResetTimer()
				benchmarkLookups(b, c.filter, batch)
			})
		}
	}
}

// BenchmarkFill adds up to capacity, and then deletes it all.
func BenchmarkFill(b *testing.B) {
	const capacity = 10_000_000
	hashes, flags := make([]Hash, 1000), make([]bool, 1000)
	for b.Loop() {
		f := create(b, roomyPool(), Config{Capacity: capacity})
		phase := func(unit string, from, to int, work func()) {
			before := b.Elapsed()
			inChunks(from, to, func(chunk [][]byte) {
				f.HashAll(hashes, chunk)
				work()
			})
			b.ReportMetric(float64(b.Elapsed()-before)/float64(to-from), unit)
		}
		add := func() {
			_, err := f.AddHashes(hashes, flags)
			require.NoError(b, err)
		}
		phase("ns/add-to-90%", 0, capacity*0.9, add)
		phase("ns/add-to-99%", capacity*0.9, capacity*0.99, add)
		phase("ns/add-to-100%", capacity*0.99, capacity, add)
		phase("ns/delete", 0, capacity, func() { f.DeleteHashes(hashes, flags) })
	}
}

func BenchmarkNew(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		if _, err := New(Config{Capacity: 100, Expansion: DefaultExpansion}); err != nil {
			b.Fatal(err)
		}
	}
}
