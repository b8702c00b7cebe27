package library

import (
	"encoding/binary"
	"math/bits"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const batchSize = 100

// A small filter fits a core's cache, and a large one does not.
var sizes = []struct {
	name  string
	items uint64
}{{"100k", 100e3}, {"50M", 50e6}}

// batch is a set of items that are rewritten in place.
type batch struct {
	items   [][]byte
	answers []bool
	random  uint64
}

func newBatch(size int) *batch {
	b := &batch{answers: make([]bool, size)}
	for range size {
		b.items = append(b.items, []byte("user:id:00000000"))
	}
	return b
}

func (b *batch) inOrder(from uint64) *batch {
	for i, item := range b.items {
		binary.BigEndian.PutUint64(item[8:], from+uint64(i))
	}
	return b
}

func (b *batch) atRandom(ids uint64) *batch {
	random := b.random
	for _, item := range b.items {
		random = random*6364136223846793005 + 1442695040888963407 // Knuth's LCG, whose high bits are good
		id, _ := bits.Mul64(random, ids)
		binary.BigEndian.PutUint64(item[8:], id)
	}
	b.random = random
	return b
}

func (b *batch) countPresent() (count int) {
	for _, answer := range b.answers {
		one := 0
		if answer { // compiles to no branch, which half of the answers would mispredict
			one = 1
		}
		count += one
	}
	return count
}

// subject is a filter, and the ways to put a batch through it.
type subject struct {
	add, addAll           func(*batch) error // addAll is nil for a library with no batches
	contains, containsAll func(*batch)
	bytes                 int64
	errorRate             float64 // measured by filled
}

func eachItem(answer func([]byte) bool) func(*batch) {
	return func(b *batch) {
		for i, item := range b.items {
			b.answers[i] = answer(item)
		}
	}
}

func fill(b *testing.B, add func(*batch) error, items uint64) {
	work := newBatch(batchSize)
	for from := uint64(0); from < items; from += batchSize {
		if err := add(work.inOrder(from)); err != nil {
			b.Fatal(err)
		}
	}
}

// filled builds a full filter when a benchmark first needs it.
func filled(b *testing.B, empty func() subject, items uint64) func() subject {
	return sync.OnceValue(func() subject {
		s := empty()
		if s.addAll != nil {
			fill(b, s.addAll, items)
		} else {
			fill(b, s.add, items)
		}
		const absent = 2e6
		work, found := newBatch(batchSize), 0
		for from := items; from < items+absent; from += batchSize {
			s.contains(work.inOrder(from))
			found += work.countPresent()
		}
		s.errorRate = float64(found) / absent
		return s
	})
}

func timeLookups(b *testing.B, s subject, contains func(*batch), items uint64) {
	work := newBatch(batchSize)
	contains(work.atRandom(items))
	require.Equal(b, batchSize, work.countPresent())
	for b.Loop() {
		contains(work.atRandom(2 * items))
	}
	reportPerItem(b, batchSize)
	b.ReportMetric(100*s.errorRate, "%false")
	b.ReportMetric(8*float64(s.bytes)/float64(items), "bits/item")
}

// timeAdds takes new filters from empty to their capacity, a whole number of times.
func timeAdds(b *testing.B, newAdder func() func(*batch) error, items uint64) {
	for b.Loop() {
		fill(b, newAdder(), items)
	}
	reportPerItem(b, items)
}

func reportPerItem(b *testing.B, itemsPerOp uint64) {
	b.ReportMetric(0, "ns/op") // hides it
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(itemsPerOp), "ns/item")
}
