package library

import (
	"testing"

	bitsandblooms "github.com/bits-and-blooms/bloom/v3"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/cuckoo"
)

// BenchmarkBloom sizes bits-and-blooms for the error rate that weir's filter is measured to have.
func BenchmarkBloom(b *testing.B) {
	for _, size := range sizes {
		b.Run(size.name, func(b *testing.B) {
			weir := timeWeir(b, func() subject { return newBloom(b, size.items) }, size.items)
			empty := func() subject { return newBitsAndBlooms(size.items, weir().errorRate) }
			full := filled(b, empty, size.items)
			b.Run("lookup/bits-and-blooms", func(b *testing.B) { timeLookups(b, full(), full().contains, size.items) })
			b.Run("add/bits-and-blooms", func(b *testing.B) {
				weir() // before the clock starts
				timeAdds(b, func() func(*batch) error { return empty().add }, size.items)
			})
		})
	}
}

func BenchmarkCuckoo(b *testing.B) {
	for _, size := range sizes {
		b.Run(size.name, func(b *testing.B) { timeWeir(b, func() subject { return newCuckoo(b, size.items) }, size.items) })
	}
}

func timeWeir(b *testing.B, empty func() subject, items uint64) (full func() subject) {
	full = filled(b, empty, items)
	b.Run("lookup/single", func(b *testing.B) { timeLookups(b, full(), full().contains, items) })
	b.Run("lookup/batched", func(b *testing.B) { timeLookups(b, full(), full().containsAll, items) })
	b.Run("add/single", func(b *testing.B) { timeAdds(b, func() func(*batch) error { return empty().add }, items) })
	b.Run("add/batched", func(b *testing.B) { timeAdds(b, func() func(*batch) error { return empty().addAll }, items) })
	return full
}

func addEach(add func([]byte) error) func(*batch) error {
	return func(b *batch) error {
		for _, item := range b.items {
			if err := add(item); err != nil {
				return err
			}
		}
		return nil
	}
}

func newBloom(b *testing.B, capacity uint64) subject {
	f, err := bloom.New(bloom.Config{Capacity: capacity, ErrorRate: 0.01})
	require.NoError(b, err)
	return subject{
		add:         addEach(func(item []byte) error { _, err := f.Add(item); return err }),
		addAll:      func(b *batch) error { _, err := f.AddAll(b.items, b.answers); return err },
		contains:    eachItem(f.Contains),
		containsAll: func(b *batch) { f.ContainsAll(b.items, b.answers) },
		bytes:       f.Size(),
	}
}

func newBitsAndBlooms(capacity uint64, errorRate float64) subject {
	f := bitsandblooms.NewWithEstimates(uint(capacity), errorRate)
	return subject{
		add:      addEach(func(item []byte) error { f.Add(item); return nil }),
		contains: eachItem(f.Test),
		bytes:    int64(f.Cap() / 8),
	}
}

func newCuckoo(b *testing.B, capacity uint64) subject {
	f, err := cuckoo.New(cuckoo.Config{Capacity: capacity})
	require.NoError(b, err)
	hashes := make([]cuckoo.Hash, batchSize)
	return subject{
		add: addEach(f.Add),
		addAll: func(b *batch) error {
			f.HashAll(hashes, b.items)
			_, err := f.AddHashes(hashes, b.answers)
			return err
		},
		contains:    eachItem(f.Contains),
		containsAll: func(b *batch) { f.ContainsAll(b.items, b.answers) },
		bytes:       f.Size(),
	}
}
