package cuckoo

import (
	"math/bits"

	"github.com/weir/weir/internal/prefetch"
)

const (
	// batchSize is the number of items whose buckets are fetched together.
	batchSize = 128
	// Fewer items than this do not repay setting up a batch.
	minBatch = 3
	// A table above farSize is mostly outside the caches, so its lookups hash
	// fetchLag items at a time, while the buckets of those before are on their way.
	farSize  = 16 << 20
	fetchLag = 24
)

// batch is the spots of some items in one table. Its loops take no branch that
// depends on an item, and call nothing that is not inlined.
type batch struct {
	// firsts and seconds have the bytes at which each item's two buckets start, and skews the bits.
	firsts, seconds [batchSize]uint64
	skews           [2 * batchSize]uint8
	fingerprints    [batchSize]uint32
}

// probe sets found[i] to whether t holds hashes[i], which is not yet salted.
func (b *batch) probe(t *table, multiplier uint64, hashes []Hash, found []bool) {
	b.fetch(t, multiplier, hashes)
	b.compare(t, found)
}

// compare is the half of probe that follows the fetch.
func (b *batch) compare(t *table, found []bool) {
	switch t.wordBits {
	case 32:
		asPlain[uint32](t).probe(b, found)
	case 16:
		asPlain[uint16](t).probe(b, found)
	default:
		b.probePacked(t, found)
	}
}

// fetch locates hashes in t, and starts loading their buckets.
func (b *batch) fetch(t *table, multiplier uint64, hashes []Hash) {
	switch t.plainBits() {
	case 32:
		asPlain[uint32](t).fetch(b, multiplier, hashes, 0, true)
	case 16:
		asPlain[uint16](t).fetch(b, multiplier, hashes, 0, true)
	default:
		b.fetchPacked(t, multiplier, hashes)
	}
}

func (b *batch) fetchPacked(t *table, multiplier uint64, hashes []Hash) {
	b.locatePacked(&t.shape, multiplier, hashes)
	fetchFrom := func(bytes []byte) {
		prefetch.Lines(bytes, b.firsts[:len(hashes)])
		prefetch.Lines(bytes, b.seconds[:len(hashes)])
	}
	bytes := t.slab.Bytes
	fetchFrom(bytes)
	if t.wordBits == 0 {
		// The last load from a packed bucket may reach into another line.
		fetchFrom(bytes[min(int(t.position(0, int(t.bucketSize)-1)/8)+7, len(bytes)-1):])
	}
}

func (b *batch) locatePacked(s *shape, multiplier uint64, hashes []Hash) {
	width := uint64(s.bucketSize) * uint64(s.bits)
	for i, h := range hashes[:min(len(hashes), batchSize)] {
		var p spot
		if s.imported {
			p = s.locateImported(h)
		} else {
			p.first, p.fingerprint = scale(h.H1*multiplier, s.buckets), s.fingerprint(h.H2*multiplier)
			p.second = mirror(p.first, pivot(p.fingerprint>>(s.extraBits&63), s.buckets), s.buckets, s.grownBits())
		}
		b.fingerprints[i] = uint32(p.fingerprint)
		b.firsts[i], b.skews[2*i] = p.first*width/8, uint8(p.first*width%8)
		b.seconds[i], b.skews[2*i+1] = p.second*width/8, uint8(p.second*width%8)
	}
}

// probePacked makes one pass over the items for each load that a bucket takes.
func (b *batch) probePacked(t *table, found []bool) {
	clear(found)
	width, stride := t.position(1, 0), t.position(0, bits.OnesCount64(t.ones))
	for at := uint64(0); at < width; at += stride {
		highs := t.ones << (t.bits - 1) & (1<<(width-at) - 1)
		b.probeSlots(t.slab.Bytes, at, t.ones, highs, found)
	}
}

// probeSlots adds to found the matches in the slots from bit at of each bucket.
func (b *batch) probeSlots(bytes []byte, at, ones, highs uint64, found []bool) {
	for i := range found[:min(len(found), batchSize)] {
		wanted := uint64(b.fingerprints[i]) * ones
		first, second := uint64(b.skews[2*i])+at, uint64(b.skews[2*i+1])+at
		first = word(bytes, b.firsts[i]+first/8) >> (first % 8)
		second = word(bytes, b.seconds[i]+second/8) >> (second % 8)
		found[i] = bit(found[i])|zeroSlots(first^wanted, ones, highs)|zeroSlots(second^wanted, ones, highs) != 0
	}
}

// prefetch starts loading the buckets of the first batch of hashes.
func (f *Filter) prefetch(tables []table, hashes []Hash) {
	if len(hashes) < minBatch || len(tables) == 0 {
		return
	}
	var b batch
	for i := range tables {
		b.fetch(&tables[i], f.multiplier, hashes[:min(len(hashes), batchSize)])
	}
}
