package cuckoo

import (
	"encoding/binary"
	"math/bits"

	"github.com/weir/weir/internal/prefetch"
)

// This file adds batches to a plain table. It chooses the very slots that
// storeIn would, and leaves to that whatever is rare.

const (
	// treeSize is four whole levels of a search.
	treeSize = 2 + 8 + 32 + 128
	// Under this many bytes, a table stays in the caches nearest the core.
	nearSize = 1 << 20
)

// words is a plain table's buckets.
type words struct {
	bytes     []byte
	grownBits uint64
}

func (w words) at(offset uint64) uint64 {
	return binary.LittleEndian.Uint64(w.bytes[offset : offset+8])
}

func emptySlots(bucket uint64) uint64 { return zeroSlots(bucket, wordOnes, wordHighs) }

// firstSlot is the offset in a bucket of the first of some slots, or 8 if there are none.
func firstSlot(slots uint64) uint64 { return uint64(bits.TrailingZeros64(slots)) / 16 * 2 }

// alternates sets next to the offsets that the fingerprints in a full bucket could move to.
func (w words) alternates(next *[4]uint64, offset uint64) {
	bucket, buckets := w.at(offset), uint64(len(w.bytes)/8)
	for slot := range next {
		next[slot] = 8 * mirror(offset/8, pivot(uint64(uint16(bucket)), buckets), buckets, w.grownBits)
		bucket >>= 16
	}
}

// addPlain adds up to a batch of items, and stops early if the filter grows.
func (f *Filter) addPlain(hashes []Hash) (done int, err error) {
	var b batch
	var tree [treeSize]uint64
	t, tables := f.newest(), len(f.tables)
	w := words{t.slab.Bytes, t.grownBits()}
	b.fetch(t, f.multiplier, hashes)
	if len(w.bytes) > nearSize && t.used > t.limit/2 {
		w.fetchAlternates(&b, len(hashes))
	}
	for i, h := range hashes {
		tree[0], tree[1] = b.offsets[2*i], b.offsets[2*i+1]
		if f.storePlain(t, w, &tree, uint64(b.fingerprints[i])) {
			f.count = plus(f.count, 1)
		} else if err := f.add(f.salted(h)); err != nil {
			return i, err
		} else if len(f.tables) != tables {
			return i + 1, nil
		}
	}
	return len(hashes), nil
}

// fetchAlternates starts loading the first level of the searches that a batch will need.
func (w words) fetchAlternates(b *batch, count int) {
	var crowded [batchSize + 1]uint8
	found := uint64(0)
	for i := range count {
		crowded[found] = uint8(i)
		found += bit(emptySlots(w.at(b.offsets[2*i]))|emptySlots(w.at(b.offsets[2*i+1])) == 0)
	}
	for _, i := range crowded[:found] {
		var next [8]uint64
		w.alternates((*[4]uint64)(next[:]), b.offsets[2*int(i)])
		w.alternates((*[4]uint64)(next[4:]), b.offsets[2*int(i)+1])
		prefetch.Lines(w.bytes, next[:])
	}
}

// storePlain stores a fingerprint whose buckets are the tree's roots, or changes nothing.
func (f *Filter) storePlain(t *table, w words, tree *[treeSize]uint64, fingerprint uint64) bool {
	first, second := w.at(tree[0]), w.at(tree[1])
	if t.load() >= t.limit || t.counters != nil && emptySlots(first^fingerprint*wordOnes)|emptySlots(second^fingerprint*wordOnes) != 0 {
		return false
	}
	slot, other := firstSlot(emptySlots(first)), firstSlot(emptySlots(second))
	offset := tree[bit(other < slot)] + min(slot, other)
	if slot&other == 8 {
		node := w.search(tree[:f.plainBudget(t)])
		if node == noSlot {
			return false
		}
		offset = tree[node] + firstSlot(emptySlots(w.at(tree[node])))
		for ; node >= 2; node = (node - 2) / 4 {
			from := tree[(node-2)/4] + uint64(node-2)%4*2
			t.slab.Touch(offset)
			copy(w.bytes[offset:offset+2], w.bytes[from:from+2])
			offset = from
		}
	}
	if !t.slab.Touched(offset) { // spares a call
		t.slab.Touch(offset)
	}
	binary.LittleEndian.PutUint16(w.bytes[offset:], uint16(fingerprint))
	t.used++
	return true
}

// plainBudget is how many buckets evict is sure to visit before it folds or gives up.
func (f *Filter) plainBudget(t *table) int {
	if t.counters != nil {
		return min(2+f.searchBudget(t), searchBeforeFolding)
	}
	return min(2+f.searchBudget(t), treeSize)
}

// search returns the first node with an empty slot, in a tree where the children
// of node i start at 2+4i. Unlike evict it does not skip buckets that it has met,
// but those lead nowhere new, so it finds the same path.
func (w words) search(tree []uint64) (node int) {
	for from := 2; from+8 <= len(tree); from += 8 {
		next := (*[8]uint64)(tree[from:])
		w.alternates((*[4]uint64)(next[:]), tree[(from-2)/4])
		w.alternates((*[4]uint64)(next[4:]), tree[(from-2)/4+1])
		var roomy uint64
		for i, offset := range next {
			roomy |= bit(emptySlots(w.at(offset)) != 0) << i
		}
		if roomy != 0 {
			return from + bits.TrailingZeros64(roomy)
		}
	}
	return noSlot
}
