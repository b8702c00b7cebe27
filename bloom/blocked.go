package bloom

import (
	"encoding/binary"
	"math/bits"

	"github.com/weir/weir/internal/slab"
)

// This file is the native addressing, and so part of the stored format.
//
// Each round folds the whole hash with its own key into a fresh word, whose high
// bits pick a line and whose low half picks the bits in it. Double hashing would
// be cheaper, but it misses strict rates in small filters.

// multipliers turn one seed into a round's probes, and fill one vector register.
var multipliers = [maxProbes]uint32{
	0x9e3779b1, 0x85ebca77, 0xc2b2ae3d, 0x27d4eb2f, 0x6a09e667, 0xbb67ae85, 0x510e527f, 0xa54ff53b,
}

type line = [slab.LineSize]byte

const keyStep = 0x9e3779b97f4a7c15

func roundKey(salt uint64, round uint16) uint64 {
	return salt*0xd1342543de82ef95 + uint64(round)*keyStep
}

// locate returns the offset of a round's line among size bytes, and the seed of its probes.
func locate(h Hash, key uint64, size int) (offset uint64, seed uint32) {
	high, low := bits.Mul64(h.H1^key, h.H2+key)
	word := high ^ low
	offset, _ = bits.Mul64(word, uint64(size))
	return offset &^ (slab.LineSize - 1), uint32(word)
}

// lineHas is 1 if all of the seed's bits are set, and 0 if not. It has no
// branch on them, as no processor could predict one. A loop is a fifth slower.
func lineHas(l *line, seed uint32, probes uint8) uint64 {
	all := uint64(1)
	switch probes {
	case 8:
		all &= probe(l, seed*multipliers[7])
		fallthrough
	case 7:
		all &= probe(l, seed*multipliers[6])
		fallthrough
	case 6:
		all &= probe(l, seed*multipliers[5])
		fallthrough
	case 5:
		all &= probe(l, seed*multipliers[4])
		fallthrough
	case 4:
		all &= probe(l, seed*multipliers[3])
		fallthrough
	case 3:
		all &= probe(l, seed*multipliers[2])
		fallthrough
	case 2:
		all &= probe(l, seed*multipliers[1])
		fallthrough
	case 1:
		all &= probe(l, seed*multipliers[0])
	}
	return all
}

// probe has, in its lowest place, the bit that the top nine of product pick.
func probe(l *line, product uint32) uint64 {
	return binary.LittleEndian.Uint64(l[product>>29*8:]) >> (product >> 23 % 64)
}

func (l *layer) hasBlocked(h Hash, salt uint64) bool {
	bytes := l.slab.Bytes
	for round := range l.rounds {
		offset, seed := locate(h, roundKey(salt, round), len(bytes))
		if lineHas((*line)(bytes[offset:]), seed, l.probes) == 0 {
			return false
		}
	}
	return true
}

func (l *layer) setBlocked(h Hash, salt uint64) (changed bool) {
	bytes := l.slab.Bytes
	for round := range l.rounds {
		offset, seed := locate(h, roundKey(salt, round), len(bytes))
		target := (*line)(bytes[offset:])
		if lineHas(target, seed, l.probes) != 0 {
			continue
		}
		changed = true
		l.slab.Touch(offset)
		for _, multiplier := range multipliers[:l.probes] {
			bit := seed * multiplier >> 23
			target[bit/8] |= 1 << (bit % 8)
		}
	}
	return changed
}

// touchBlocked announces the changes that the round aimed at will make to count lines.
func (l *layer) touchBlocked(b *batch, count int) {
	memory := l.slab
	for n, offset := range b.places[:count] {
		if !memory.Touched(offset) && lineHas((*line)(memory.Bytes[offset:]), b.seeds[n], l.probes) == 0 {
			memory.Touch(offset)
		}
	}
}

// setBlockedGo sets the bits of each listed item in turn, and added[i] to whether
// any was clear. It returns the number added. Their lines must have been touched.
func setBlockedGo(b *batch, l *layer, salt uint64, list []uint8, added []bool) (count int) {
	for _, i := range list {
		added[i] = l.setBlocked(b.hashes[i], salt)
		count += oneIf(added[i])
	}
	return count
}

// aimBlockedGo locates one round of the listed items, and starts loading their lines.
func aimBlockedGo(b *batch, bytes []byte, key uint64, list []uint8) {
	for n, i := range list {
		b.places[n], b.seeds[n] = locate(b.hashes[i], key, len(bytes))
	}
	b.prefetch(bytes, len(list))
}

// locateBlockedGo locates one round of the items from one number up to another, in a layer of that size.
func locateBlockedGo(b *batch, size int, key uint64, from, to int) {
	for i := from; i < to; i++ {
		b.places[i], b.seeds[i] = locate(b.hashes[i], key, size)
	}
}

// siftBlockedGo moves the items that pass the round aimed at to the front of
// list, in order, and returns their number.
func siftBlockedGo(b *batch, bytes []byte, probes uint8, list []uint8) (passed int) {
	for n, i := range list {
		list[passed] = i
		passed += int(lineHas((*line)(bytes[b.places[n]:]), b.seeds[n], probes))
	}
	return passed
}
