package bloom

import "github.com/weir/weir/internal/murmur"

// These methods choose between the two ways to address a layer. An interface
// would do so too, but would move every batch to the heap.

// HashAll sets hashes[i] to the hash of items[i], for [Filter.AddHashes]. All
// native filters hash alike, whatever their salt, and so do all imported ones.
func (f *Filter) HashAll(hashes []Hash, items [][]byte) {
	if !f.Imported() {
		murmur.SumAll(hashes, items)
		return
	}
	for i, item := range items {
		hashes[i] = classicHash(item)
	}
}

func (f *Filter) hash(item []byte) Hash {
	if f.Imported() {
		return classicHash(item)
	}
	return murmur.Sum(item)
}

func (f *Filter) has(l *layer, h Hash) bool {
	if f.Imported() {
		return l.hasClassic(h)
	}
	return l.hasBlocked(h, f.salt)
}

// insert sets an item's bits, and counts it unless all were set already.
func (f *Filter) insert(l *layer, h Hash) (added bool) {
	if f.Imported() {
		added = l.setClassic(h)
	} else {
		added = l.setBlocked(h, f.salt)
	}
	if added {
		l.items++
	}
	return added
}

// insertAll sets added[i] to what insert reports, for each listed item in turn.
func (f *Filter) insertAll(b *batch, l *layer, list []uint8, added []bool) {
	for round := range l.rounds {
		f.aim(b, l, round, list)
		if !f.Imported() {
			l.touchBlocked(b, len(list))
		}
	}
	if !f.Imported() {
		l.items += uint64(setBlocked(b, l, f.salt, list, added))
		return
	}
	for _, i := range list {
		added[i] = f.insert(l, b.hashes[i])
	}
}

// aim locates one round of the listed items, and starts loading their lines.
func (f *Filter) aim(b *batch, l *layer, round uint16, list []uint8) {
	if f.Imported() {
		aimClassic(b, l.slab.Bytes, round, list)
	} else {
		aimBlocked(b, l.slab.Bytes, roundKey(f.salt, round), list)
	}
}

// sift keeps, in place and in order, the items that pass the round aimed at.
func (f *Filter) sift(b *batch, l *layer, list []uint8) []uint8 {
	if f.Imported() {
		return list[:siftClassic(b, l.slab.Bytes, list)]
	}
	return list[:siftBlocked(b, l.slab.Bytes, l.probes, list)]
}
