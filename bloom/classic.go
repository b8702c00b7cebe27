package bloom

import "github.com/weir/weir/internal/murmur"

// This file is RedisBloom's addressing, which imported filters keep: double
// hashing over the whole layer, so each round has one probe.

func classicHash(item []byte) Hash {
	a := murmur.Sum64A(item, murmur.Multiplier64A)
	return Hash{H1: a, H2: murmur.Sum64A(item, a)}
}

func classicBit(h Hash, round uint16, size int) (offset uint64, shift uint32) {
	bit := (h.H1 + uint64(round)*h.H2) % (8 * uint64(size))
	return bit / 8, uint32(bit % 8)
}

func (l *layer) hasClassic(h Hash) bool {
	bytes := l.slab.Bytes
	for round := range l.rounds {
		if offset, shift := classicBit(h, round, len(bytes)); bytes[offset]>>shift&1 == 0 {
			return false
		}
	}
	return true
}

func (l *layer) setClassic(h Hash) (changed bool) {
	bytes := l.slab.Bytes
	for round := range l.rounds {
		if offset, shift := classicBit(h, round, len(bytes)); bytes[offset]>>shift&1 == 0 {
			changed = true
			l.slab.Touch(offset)
			bytes[offset] |= 1 << shift
		}
	}
	return changed
}

func aimClassic(b *batch, bytes []byte, round uint16, list []uint8) {
	for n, i := range list {
		b.places[n], b.seeds[n] = classicBit(b.hashes[i], round, len(bytes))
	}
	b.prefetch(bytes, len(list))
}

func siftClassic(b *batch, bytes []byte, list []uint8) (passed int) {
	for n, i := range list {
		list[passed] = i
		passed += int(bytes[b.places[n]] >> (b.seeds[n] % 8) & 1)
	}
	return passed
}
