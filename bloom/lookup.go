package bloom

import (
	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/prefetch"
	"github.com/weir/weir/internal/slab"
)

// Contains reports whether item may have been added. False is certain.
func (f *Filter) Contains(item []byte) bool { return f.anyHas(f.layers(), f.hash(item)) }

func (f *Filter) anyHas(layers []layer, h Hash) bool {
	for i := len(layers) - 1; i >= 0; i-- {
		if f.has(&layers[i], h) {
			return true
		}
	}
	return false
}

// Prefetch starts loading the memory that item is most likely in. Calling it on
// many filters before using any makes their waits for memory overlap.
func (f *Filter) Prefetch(item []byte) {
	const fewLines = 4 * slab.LineSize
	bytes := f.newest().slab.Bytes
	if len(bytes) <= fewLines { // Loading them all is cheaper than hashing.
		prefetch.Lines(bytes, []uint64{0, uint64(len(bytes)) / 3, uint64(len(bytes)) / 3 * 2, uint64(len(bytes)) - 1})
	} else if !f.Imported() {
		offset, _ := locate(f.hash(item), roundKey(f.salt, 0), len(bytes))
		prefetch.Lines(bytes, []uint64{offset})
	}
}

// ContainsAll sets found[i] to Contains(items[i]), several times faster than
// those calls would. It does not allocate. Found must be at least as long as items.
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
	for start := 0; start < len(items); start += batchSize {
		end := min(start+batchSize, len(items))
		if f.Imported() || len(f.newest().slab.Bytes) <= farSize {
			f.HashAll(b.hashes[:], items[start:end])
		} else {
			f.hashAndAim(&b, items[start:end])
		}
		f.search(&b, f.layers(), found[start:end])
	}
}

// hashAndAim hashes items and aims at the newest layer's first round. It asks
// for the lines of a few items while it hashes the next few.
func (f *Filter) hashAndAim(b *batch, items [][]byte) {
	bytes, key := f.newest().slab.Bytes, roundKey(f.salt, 0)
	var located []uint64
	for from := 0; from < len(items); from += fetchLag {
		to := min(from+fetchLag, len(items))
		murmur.SumAllFetching(b.hashes[from:], items[from:to], bytes, located)
		locateBlocked(b, len(bytes), key, from, to)
		located = b.places[from:to]
	}
	prefetch.Lines(bytes, located)
	b.aimed = true
}
