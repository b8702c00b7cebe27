package cuckoo

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/prefetch"
)

// A plain table has buckets of four slots of 32 or 16 bits, and fingerprints that
// growth has not lengthened. Nearly all tables are plain, so they have faster code,
// which reads a bucket as whole words and names it by its offset in bytes. That
// code chooses the very slots that the general code would, and leaves whatever is
// rare to it.

// plainSlot is a plain table's slot. The compiler makes code for each of the two
// widths, and drops the branches on a slot's size.
type plainSlot interface{ uint16 | uint32 }

const plainBucketSize = 4

// The lowest and the highest bit of each slot in a word.
const (
	ones16  = 0x0001_0001_0001_0001
	highs16 = ones16 << 15
	ones32  = 0x0000_0001_0000_0001
	highs32 = ones32 << 31
)

// plain is a plain table's buckets. Its small methods must stay small enough to be inlined.
type plain[S plainSlot] struct {
	bytes     []byte
	grownBits uint64
}

func asPlain[S plainSlot](t *table) plain[S] { return plain[S]{t.slab.Bytes, t.grownBits()} }

func (plain[S]) slotBytes() uint64 { return uint64(unsafe.Sizeof(S(0))) }

func (plain[S]) bucketBytes() uint64 { return plainBucketSize * uint64(unsafe.Sizeof(S(0))) }

// pattern repeats a fingerprint in every slot of a word. That of an empty slot is 0.
func (plain[S]) pattern(fingerprint uint64) uint64 {
	if unsafe.Sizeof(S(0)) == 2 {
		return fingerprint * ones16
	}
	return fingerprint * ones32
}

// matches is 0 unless a slot of the bucket at offset holds the pattern's
// fingerprint. It is zeroSlots, written out so that it can be inlined.
func (p plain[S]) matches(offset, pattern uint64) uint64 {
	if unsafe.Sizeof(S(0)) == 2 {
		pattern ^= binary.LittleEndian.Uint64(p.bytes[offset : offset+8])
		return (pattern - ones16) &^ pattern & highs16
	}
	bucket := p.bytes[offset : offset+16]
	low := binary.LittleEndian.Uint64(bucket) ^ pattern
	pattern ^= binary.LittleEndian.Uint64(bucket[8:])
	// Slots 0, 1, 2 and 3 show in bits 29, 61, 31 and 63.
	return (low-ones32)&^low&highs32>>2 | (pattern-ones32)&^pattern&highs32
}

// firstSlot is the number of the first slot among some matches, or plainBucketSize if there is none.
func (plain[S]) firstSlot(matches uint64) uint64 {
	if unsafe.Sizeof(S(0)) == 2 {
		return uint64(bits.TrailingZeros64(matches)) / 16
	}
	return uint64(bits.TrailingZeros64(matches>>29 | matches>>60 | 1<<plainBucketSize))
}

// get and put take a slot's offset.
func (p plain[S]) get(offset uint64) uint64 {
	if unsafe.Sizeof(S(0)) == 2 {
		return uint64(binary.LittleEndian.Uint16(p.bytes[offset : offset+2]))
	}
	return uint64(binary.LittleEndian.Uint32(p.bytes[offset : offset+4]))
}

func (p plain[S]) put(offset, fingerprint uint64) {
	if unsafe.Sizeof(S(0)) == 2 {
		binary.LittleEndian.PutUint16(p.bytes[offset:offset+2], uint16(fingerprint))
	} else {
		binary.LittleEndian.PutUint32(p.bytes[offset:offset+4], uint32(fingerprint))
	}
}

// fetchPortable locates hashes[from:], which are not yet salted, and starts loading
// their first buckets, or both. From must be a multiple of eight.
func (p plain[S]) fetchPortable(b *batch, multiplier uint64, hashes []Hash, from int, both bool) {
	buckets := uint64(len(p.bytes)) / p.bucketBytes()
	for i := from; i < min(len(hashes), batchSize); i++ {
		first, fingerprint := scale(hashes[i].H1*multiplier, buckets), scale(hashes[i].H2*multiplier, uint64(^S(0)))+1
		b.fingerprints[i] = uint32(fingerprint)
		b.firsts[i] = first * p.bucketBytes()
		b.seconds[i] = mirror(first, pivot(fingerprint, buckets), buckets, p.grownBits) * p.bucketBytes()
	}
	prefetch.Lines(p.bytes, b.firsts[from:len(hashes)])
	if both {
		prefetch.Lines(p.bytes, b.seconds[from:len(hashes)])
	}
}

// hashAndFetch hashes items and fetches their buckets. It asks for the second
// buckets of a few items while it hashes the next few.
func (p plain[S]) hashAndFetch(b *batch, multiplier uint64, hashes []Hash, items [][]byte) {
	var seconds []uint64
	for from := 0; from < len(items); from += fetchLag {
		to := min(from+fetchLag, len(items))
		murmur.SumAllFetching(hashes[from:], items[from:to], p.bytes, seconds)
		p.fetch(b, multiplier, hashes[:to], from, to == len(items))
		seconds = b.seconds[from:to]
	}
}

// probePortable sets found[i] to whether either of the batch's i-th buckets holds its fingerprint.
func (p plain[S]) probePortable(b *batch, found []bool) {
	for i := range found[:min(len(found), batchSize)] {
		wanted := p.pattern(uint64(b.fingerprints[i]))
		found[i] = p.matches(b.firsts[i], wanted)|p.matches(b.seconds[i], wanted) != 0
	}
}
