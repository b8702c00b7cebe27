package cuckoo

import (
	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/prefetch"
)

// HashAll sets hashes[i] to the hash of items[i]. All filters that are not
// imported hash alike, whatever their salt, and so do all that are.
func (f *Filter) HashAll(hashes []Hash, items [][]byte) {
	if !f.Imported() {
		murmur.SumAll(hashes, items)
		return
	}
	for i, item := range items {
		hashes[i] = importedHash(item)
	}
}

func (f *Filter) hash(item []byte) Hash {
	if f.Imported() {
		return importedHash(item)
	}
	return murmur.Sum(item)
}

// Contains reports whether item may be present. False is certain.
func (f *Filter) Contains(item []byte) bool { return f.contains(f.salted(f.hash(item))) }

func (f *Filter) contains(h Hash) bool {
	for i := len(f.tables) - 1; i > 0; i-- {
		if t := &f.tables[i]; t.holds(t.locate(h)) {
			return true
		}
	}
	// Apart from the loop, so that a filter of one table takes no branch on the answer.
	return f.tables[0].holds(f.tables[0].locate(h))
}

// Prefetch starts loading the memory that item is most likely in. Calling it on
// many filters before using any makes their waits for memory overlap.
func (f *Filter) Prefetch(item []byte) {
	t := f.newest()
	p := t.locate(f.salted(f.hash(item)))
	prefetch.Lines(t.slab.Bytes, []uint64{t.position(p.first, 0) / 8, t.position(p.second, 0) / 8})
}

// Copies is the number of copies of item, or more if it collides with others.
func (f *Filter) Copies(item []byte) (copies uint64) {
	h := f.salted(f.hash(item))
	for i := range f.tables {
		t := &f.tables[i]
		p := t.locate(h)
		copies += t.matches(p) + t.counted(p)
	}
	return copies
}

// ContainsAll sets found[i] to Contains(items[i]). It does not allocate.
func (f *Filter) ContainsAll(items [][]byte, found []bool) {
	if len(items) >= minBatch {
		f.containsBatches(items, found)
		return
	}
	for i, item := range items {
		found[i] = f.Contains(item)
	}
}

func (f *Filter) containsBatches(items [][]byte, found []bool) {
	var b batch
	var hashes [batchSize]Hash
	for len(items) > 0 {
		n := min(len(items), batchSize)
		f.hashAndFetch(&b, hashes[:n], items[:n])
		b.compare(f.newest(), found[:n])
		if len(f.tables) > 1 {
			f.probeOlder(&b, hashes[:n], found[:n])
		}
		items, found = items[n:], found[n:]
	}
}

// hashAndFetch hashes items, and starts loading their buckets in the newest table.
func (f *Filter) hashAndFetch(b *batch, hashes []Hash, items [][]byte) {
	t := f.newest()
	switch far := len(t.slab.Bytes) > farSize && !f.Imported(); {
	case far && t.plainBits() == 32:
		asPlain[uint32](t).hashAndFetch(b, f.multiplier, hashes, items)
	case far && t.plainBits() == 16:
		asPlain[uint16](t).hashAndFetch(b, f.multiplier, hashes, items)
	default:
		f.HashAll(hashes, items)
		b.fetch(t, f.multiplier, hashes)
	}
}

// probeOlder asks each older table about the items not yet found. It overwrites hashes.
func (f *Filter) probeOlder(b *batch, hashes []Hash, found []bool) {
	var origins [batchSize]uint8
	var hits [batchSize]bool
	for i := range found {
		origins[i], hits[i] = uint8(i), found[i]
	}
	for table := len(f.tables) - 2; table >= 0 && len(hashes) > 0; table-- {
		missing := uint64(0)
		for i, h := range hashes {
			hashes[missing], origins[missing] = h, origins[i]
			missing += bit(!hits[i])
		}
		hashes = hashes[:missing]
		b.probe(&f.tables[table], f.multiplier, hashes, hits[:missing])
		for i := range hashes {
			found[origins[i]] = hits[i]
		}
	}
}
