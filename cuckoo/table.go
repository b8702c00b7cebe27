package cuckoo

import (
	"encoding/binary"
	"math/bits"

	"github.com/weir/weir/internal/slab"
)

// table is an array of buckets of fingerprints, packed from the lowest bit of
// the first byte up with no padding. 0 marks an empty slot.
type table struct {
	shape
	slab *slab.Slab
	// counters holds the copies of a fingerprint beyond those in its slots.
	counters map[counterKey]uint64
	// used counts the slots that are filled, except in an imported table.
	used uint64
	// limit is the load at which the table is full.
	limit uint64
	// ones has the lowest bit of each slot that one load can compare.
	ones uint64
}

// newTable returns a table that has no slab yet.
func newTable(s shape) (table, error) {
	if s.buckets > 8*slab.MaxSize || s.size() > slab.MaxSize {
		return table{}, ErrNoMemory
	}
	s.wordBits = 0
	if s.bucketSize == plainBucketSize && (s.bits == 16 || s.bits == 32) {
		s.wordBits = s.bits
	}
	_, load := loads(s.bucketSize)
	t := table{shape: s, limit: s.slots() * load / 1000}
	reach := uint8(64)
	if s.bits%8 != 0 {
		reach -= 7 // a slot may start at any bit of a byte
	}
	for range min(reach/s.bits, s.bucketSize) {
		t.ones = t.ones<<s.bits | 1
	}
	return t, nil
}

// successor returns the table that follows one of shape s.
func successor(s shape, expansion int, width uint8) (table, error) {
	s.buckets *= uint64(expansion)
	s.shift += uint8(bits.TrailingZeros(uint(expansion)))
	s.extraBits += width - s.bits
	s.bits = width
	return newTable(s)
}

// plainBits is the width of a plain table's slots, or 0 if the table is not plain.
func (t *table) plainBits() uint8 {
	if t.extraBits != 0 {
		return 0
	}
	return t.wordBits
}

// position is the number of a slot's first bit.
func (t *table) position(bucket uint64, slot int) uint64 {
	return (bucket*uint64(t.bucketSize) + uint64(slot)) * uint64(t.bits)
}

// word returns the eight bytes at offset, with zeros for any past the end.
func word(bytes []byte, offset uint64) uint64 {
	if offset+8 <= uint64(len(bytes)) {
		return binary.LittleEndian.Uint64(bytes[offset:])
	}
	var tail uint64
	for i, b := range bytes[offset:] {
		tail |= uint64(b) << (8 * i)
	}
	return tail
}

func (t *table) get(bucket uint64, slot int) uint64 {
	at := t.position(bucket, slot)
	return word(t.slab.Bytes, at/8) >> (at % 8) & (1<<(t.bits&63) - 1)
}

func (t *table) set(bucket uint64, slot int, fingerprint uint64) {
	at, bytes := t.position(bucket, slot), t.slab.Bytes
	first, last := at/8, (at+uint64(t.bits)-1)/8
	t.slab.Touch(first)
	switch t.bits {
	case 32:
		binary.LittleEndian.PutUint32(bytes[first:], uint32(fingerprint))
		return
	case 16:
		binary.LittleEndian.PutUint16(bytes[first:], uint16(fingerprint))
		return
	}
	t.slab.Touch(last)
	mask := uint64(1)<<(t.bits&63) - 1
	updated := word(bytes, first)&^(mask<<(at%8)) | fingerprint<<(at%8)
	for i := first; i <= last; i++ {
		bytes[i] = byte(updated)
		updated >>= 8
	}
}

// zeroSlots is 0 unless one of the slots in x is. The lowest bit that it sets is
// the high bit of the first such slot.
func zeroSlots(x, ones, highs uint64) uint64 { return (x - ones) &^ x & highs }

// find returns the first slot of a bucket that holds fingerprint, or the bucket size.
func (t *table) find(bucket, fingerprint uint64) int {
	switch t.wordBits {
	case 32:
		p := plain[uint32]{bytes: t.slab.Bytes}
		return int(p.firstSlot(p.matches(bucket*p.bucketBytes(), p.pattern(fingerprint))))
	case 16:
		p := plain[uint16]{bytes: t.slab.Bytes}
		return int(p.firstSlot(p.matches(bucket*p.bucketBytes(), p.pattern(fingerprint))))
	default:
		return t.findPacked(bucket, fingerprint)
	}
}

func (t *table) findPacked(bucket, fingerprint uint64) int {
	size, highs := int(t.bucketSize), t.ones<<((t.bits-1)&63)
	for slot := 0; slot < size; slot += bits.OnesCount64(t.ones) {
		at := t.position(bucket, slot)
		x := word(t.slab.Bytes, at/8)>>(at%8) ^ fingerprint*t.ones
		if zeros := zeroSlots(x, t.ones, highs); zeros != 0 {
			return min(slot+bits.OnesCount64(highs&(zeros-1)&^zeros), size)
		}
	}
	return size
}

// search returns the first slot, in either of p's buckets, that holds fingerprint.
func (t *table) search(p spot, fingerprint uint64) (bucket uint64, slot int, ok bool) {
	slot = t.find(p.first, fingerprint)
	if slot < int(t.bucketSize) {
		return p.first, slot, true
	}
	slot = t.find(p.second, fingerprint)
	return p.second, slot, slot < int(t.bucketSize)
}

func (t *table) holds(p spot) bool {
	if t.wordBits == 32 { // The default table is worth sparing two calls.
		w := plain[uint32]{bytes: t.slab.Bytes}
		wanted := w.pattern(p.fingerprint)
		return w.matches(p.first*w.bucketBytes(), wanted)|w.matches(p.second*w.bucketBytes(), wanted) != 0
	}
	return min(t.find(p.first, p.fingerprint), t.find(p.second, p.fingerprint)) < int(t.bucketSize)
}

// matches counts the slots that hold p. Where an imported table's two buckets
// are the same one, it counts them twice, as RedisBloom does.
func (t *table) matches(p spot) (n uint64) {
	for slot := range int(t.bucketSize) {
		n += bit(t.get(p.first, slot) == p.fingerprint) + bit(t.get(p.second, slot) == p.fingerprint)
	}
	return n
}

// clear empties a slot. A restored slab may disagree with used, which must not wrap.
func (t *table) clear(bucket uint64, slot int) {
	t.set(bucket, slot, 0)
	t.used -= min(t.used, 1)
}

// bit compiles to no branch.
func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
