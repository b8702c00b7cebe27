package bloom

import (
	"math"
	"math/bits"

	"github.com/weir/weir/internal/murmur"
)

// This file is RedisBloom's addressing, which imported filters keep: double
// hashing over the whole layer, so each round has one probe.

func classicHash(item []byte) Hash {
	a := murmur.Sum64A(item, murmur.Multiplier64A)
	return Hash{H1: a, H2: murmur.Sum64A(item, a)}
}

// modulus takes remainders by a layer's number of bits without dividing each time.
type modulus struct{ bits, inverse uint64 }

func modulusOf(bytes []byte) modulus {
	count := 8 * uint64(len(bytes))
	return modulus{count, math.MaxUint64 / count}
}

// locate finds bit (H1 + round*H2) mod bits.
func (m modulus) locate(h Hash, round uint16) (offset uint64, shift uint32) {
	x := h.H1 + uint64(round)*h.H2
	quotient, _ := bits.Mul64(x, m.inverse) // exact, or one too small
	x -= quotient * m.bits
	bit := min(x, x-m.bits)
	return bit / 8, uint32(bit % 8)
}

func (l *layer) hasClassic(h Hash) bool {
	bytes, m := l.slab.Bytes, modulusOf(l.slab.Bytes)
	for round := range l.rounds {
		if offset, shift := m.locate(h, round); bytes[offset]>>shift&1 == 0 {
			return false
		}
	}
	return true
}

func (l *layer) setClassic(h Hash) (changed bool) {
	bytes, m := l.slab.Bytes, modulusOf(l.slab.Bytes)
	for round := range l.rounds {
		if offset, shift := m.locate(h, round); bytes[offset]>>shift&1 == 0 {
			changed = true
			l.slab.Touch(offset)
			bytes[offset] |= 1 << shift
		}
	}
	return changed
}

func aimClassic(b *batch, bytes []byte, round uint16, list []uint8) {
	m := modulusOf(bytes)
	for n, i := range list {
		b.places[n], b.seeds[n] = m.locate(b.hashes[i], round)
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
