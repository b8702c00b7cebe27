package cuckoo

import (
	"math/bits"

	"github.com/weir/weir/internal/prefetch"
	"github.com/weir/weir/internal/slab"
)

// This file adds batches to a filter whose newest table is plain, and deletes them.

const (
	// treeSize is four whole levels of a search.
	treeSize = 2 + 8 + 32 + 128
	// Under this many bytes, a table stays in the caches nearest the core.
	nearSize = 1 << 20
)

// searchTree holds the offsets of the buckets that a search for room has met.
// An item's own two come first, and the children of node i start at 2+4i.
type searchTree [treeSize]uint64

// add adds up to a batch of items, and stops early if the filter grows. With
// onlyNew it skips those that the newest table holds, and looks in no other.
func (p plain[S]) add(f *Filter, hashes []Hash, added []bool, onlyNew bool) (done int, err error) {
	var b batch
	var tree searchTree
	t, tables := f.newest(), len(f.tables)
	b.fetch(t, f.multiplier, hashes)
	if len(p.bytes) > nearSize && t.used > t.limit/2 {
		p.fetchAlternates(&b, len(hashes))
	}
	for done < len(hashes) {
		room := t.limit - min(t.load(), t.limit)
		end := done + int(min(uint64(len(hashes)-done), room))
		// An item that the table holds already must be skipped, or may have a counter.
		stopAtHeld := onlyNew || t.counters != nil
		stopped := p.place(&b, t.slab, done, end, stopAtHeld)
		t.used += uint64(stopped - done)
		f.count = plus(f.count, uint64(stopped-done))
		for ; done < stopped; done++ {
			added[done] = true
		}
		if done == len(hashes) {
			break
		}

		// The item that stopped the run needs an eviction, or else the general code.
		tree[0], tree[1] = b.firsts[done], b.seconds[done]
		fingerprint := uint64(b.fingerprints[done])
		held := stopAtHeld && p.matches(tree[0], p.pattern(fingerprint))|p.matches(tree[1], p.pattern(fingerprint)) != 0
		stored := !held && done < end && p.evict(t, tree[:f.plainBudget(t)], fingerprint)
		skipped := held && onlyNew
		if stored {
			f.count = plus(f.count, 1)
		} else if !skipped {
			if err := f.add(f.salted(hashes[done])); err != nil {
				return done, err
			}
		}
		added[done] = !skipped
		done++
		if len(f.tables) != tables {
			break
		}
	}
	return done, nil
}

// placePortable puts the batch's items in turn, from start up to end, each in the
// emptier of its two buckets, as storeIn does. It returns the number of the first
// that it left: one whose buckets are full, or with stopAtHeld one that is there already.
func (p plain[S]) placePortable(b *batch, memory *slab.Slab, start, end int, stopAtHeld bool) int {
	for i := start; i < end; i++ {
		first, second, fingerprint := b.firsts[i], b.seconds[i], uint64(b.fingerprints[i])
		if stopAtHeld && p.matches(first, p.pattern(fingerprint))|p.matches(second, p.pattern(fingerprint)) != 0 {
			return i
		}
		slot, other := p.firstSlot(p.matches(first, 0)), p.firstSlot(p.matches(second, 0))
		if slot&other == plainBucketSize {
			return i
		}
		// Slots fill from the front. No processor could predict this choice, so it takes no branch.
		offset := (first ^ (first^second)&-bit(other < slot)) + min(slot, other)*p.slotBytes()
		if !memory.Touched(offset) { // This spares a call.
			memory.Touch(offset)
		}
		p.put(offset, fingerprint)
	}
	return end
}

// plainBudget is how many buckets [Filter.evict] is sure to visit before it folds or gives up.
func (f *Filter) plainBudget(t *table) int {
	budget := treeSize
	if t.counters != nil {
		budget = searchBeforeFolding
	}
	return min(2+f.searchBudget(t), budget)
}

// alternates sets next to the offsets that the fingerprints in a full bucket could move to.
func (p plain[S]) alternates(next *[plainBucketSize]uint64, offset uint64) {
	bucket, buckets := offset/p.bucketBytes(), uint64(len(p.bytes))/p.bucketBytes()
	p.bytes = p.bytes[offset : offset+p.bucketBytes()]
	// This is unrolled so that each load has a constant offset, and needs no bounds check.
	next[0] = p.bucketBytes() * mirror(bucket, pivot(p.get(0), buckets), buckets, p.grownBits)
	next[1] = p.bucketBytes() * mirror(bucket, pivot(p.get(p.slotBytes()), buckets), buckets, p.grownBits)
	next[2] = p.bucketBytes() * mirror(bucket, pivot(p.get(2*p.slotBytes()), buckets), buckets, p.grownBits)
	next[3] = p.bucketBytes() * mirror(bucket, pivot(p.get(3*p.slotBytes()), buckets), buckets, p.grownBits)
}

// fetchAlternates starts loading the first level of the searches that a batch will need.
func (p plain[S]) fetchAlternates(b *batch, count int) {
	var crowded [batchSize + 1]uint8
	found := uint64(0)
	for i := range count {
		crowded[found] = uint8(i)
		found += bit(p.matches(b.firsts[i], 0)|p.matches(b.seconds[i], 0) == 0)
	}
	for _, i := range crowded[:found] {
		var next [8]uint64
		p.alternates((*[4]uint64)(next[:]), b.firsts[int(i)])
		p.alternates((*[4]uint64)(next[4:]), b.seconds[int(i)])
		prefetch.Lines(p.bytes, next[:])
	}
}

// evict stores a fingerprint in one of the tree's two roots, which are full, by
// moving others. If the tree is too small to reach an empty slot, it changes nothing.
func (p plain[S]) evict(t *table, tree []uint64, fingerprint uint64) (stored bool) {
	node := p.search(tree)
	if node == noSlot {
		return false
	}
	offset := tree[node] + p.firstSlot(p.matches(tree[node], 0))*p.slotBytes()
	for ; node >= 2; node = (node - 2) / 4 {
		from := tree[(node-2)/4] + uint64(node-2)%4*p.slotBytes()
		t.slab.Touch(offset)
		p.put(offset, p.get(from))
		offset = from
	}
	t.slab.Touch(offset)
	p.put(offset, fingerprint)
	t.used++
	return true
}

// search returns the first node with an empty slot. Unlike [Filter.evict] it does not
// skip buckets that it has met, but those lead nowhere new, so it finds the same path.
func (p plain[S]) search(tree []uint64) (node int) {
	for from := 2; from+8 <= len(tree); from += 8 {
		next := (*[8]uint64)(tree[from:])
		p.alternates((*[4]uint64)(next[:]), tree[(from-2)/4])
		p.alternates((*[4]uint64)(next[4:]), tree[(from-2)/4+1])
		var roomy uint64
		for i, offset := range next {
			roomy |= bit(p.matches(offset, 0) != 0) << i
		}
		if roomy != 0 {
			return from + bits.TrailingZeros64(roomy)
		}
	}
	return noSlot
}

// delete deletes up to a batch of items.
func (p plain[S]) delete(f *Filter, hashes []Hash, deleted []bool) {
	var b batch
	t := f.newest()
	f.prefetch(f.tables[:len(f.tables)-1], hashes)
	b.fetch(t, f.multiplier, hashes)
	for i, h := range hashes {
		first, second, wanted := b.firsts[i], b.seconds[i], p.pattern(uint64(b.fingerprints[i]))
		slot, other := p.firstSlot(p.matches(first, wanted)), p.firstSlot(p.matches(second, wanted))
		switch {
		case slot&other == plainBucketSize:
			deleted[i] = f.deleteFrom(f.tables[:len(f.tables)-1], f.salted(h))
		case t.counters != nil:
			deleted[i] = f.deleteFrom(f.tables, f.salted(h))
		default:
			// The first bucket is preferred, without a branch that no processor could predict.
			offset := first + slot*p.slotBytes()
			offset ^= (offset ^ (second + other*p.slotBytes())) & -bit(slot == plainBucketSize)
			t.slab.Touch(offset)
			p.put(offset, 0)
			t.used -= min(t.used, 1)
			f.countDelete()
			deleted[i] = true
		}
	}
}
