// Package murmur hashes items. Its outputs are part of weir's stored format.
//
// The hash is MurmurHash3's x64 128-bit variant, as spaolacci/murmur3 computes it.
// The tests hold every version here to that library, bit for bit.
package murmur

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"github.com/weir/weir/internal/prefetch"
)

const (
	// The seed is large because murmur3's halves are correlated when the seed
	// equals a short item's length.
	seed = 0x9747b28c

	c1, c2     = 0x87c37b91114253d5, 0x4cf5ad432745937f
	add1, add2 = 0x52dce729, 0x38495ab5
	mix1, mix2 = 0xff51afd7ed558ccd, 0xc4ceb9fe1a85ec53

	blockSize = 16
)

// Hash is an item's 128-bit hash. Items that collide can be built on purpose.
//
// The type has no name of its own, so that the bloom and cuckoo packages can offer
// the very same one without showing this package to their users.
type Hash = struct{ H1, H2 uint64 }

// Sum hashes one item.
func Sum(item []byte) Hash {
	var h1, h2 uint64 = seed, seed
	size := len(item)
	// Bounds checks would take a third of the time. Every load lies within the item.
	word := func(at int) uint64 {
		return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(item)), at))[:])
	}
	at := 0
	for ; at+blockSize <= size; at += blockSize {
		h1 = (bits.RotateLeft64(h1^scramble1(word(at)), 27)+h2)*5 + add1
		h2 = (bits.RotateLeft64(h2^scramble2(word(at+8)), 31)+h1)*5 + add2
	}
	// The tail is read with loads that overlap, as a branch for each length would be mispredicted.
	switch tail := size - at; {
	case tail == 0:
	case tail > 8:
		h1 ^= scramble1(word(at))
		h2 ^= scramble2(word(size-8) >> (-8 * tail & 63))
	case size >= 8:
		h1 ^= scramble1(word(size-8) >> (-8 * tail & 63))
	case size >= 4:
		h1 ^= scramble1(uint64(binary.LittleEndian.Uint32(item)) | uint64(binary.LittleEndian.Uint32(item[size-4:]))<<(8*(size-4)&63))
	default:
		h1 ^= scramble1(uint64(item[0]) | uint64(item[size/2])<<(8*(size/2)&63) | uint64(item[size-1])<<(8*(size-1)&63))
	}
	h1, h2 = h1^uint64(size), h2^uint64(size)
	h1 += h2
	h1, h2 = Mix(h1), Mix(h2+h1)
	h1 += h2
	return Hash{h1, h2 + h1}
}

func scramble1(k uint64) uint64 { return bits.RotateLeft64(k*c1, 31) * c2 }

func scramble2(k uint64) uint64 { return bits.RotateLeft64(k*c2, 33) * c1 }

// SumAll sets hashes[i] to Sum(items[i]). Hashes must be at least as long as items.
func SumAll(hashes []Hash, items [][]byte) { SumAllFetching(hashes, items, nil, nil) }

// SumAllFetching is SumAll, but also starts loading the lines of bytes at offsets,
// one with each item. A processor can wait for only about a dozen lines, and stalls
// if it is asked for more, so a burst wastes time that could be spent on hashing.
func SumAllFetching(hashes []Hash, items [][]byte, bytes []byte, offsets []uint64) {
	fetched := sumAll(hashes[:len(items):len(hashes)], items, bytes, offsets)
	if fetched < len(offsets) {
		prefetch.Lines(bytes, offsets[fetched:])
	}
}

func sumEachGo(hashes []Hash, items [][]byte) {
	for i, item := range items {
		hashes[i] = Sum(item)
	}
}

// Mix is murmur3's finalizer, a bijection in which every bit moves every other.
func Mix(x uint64) uint64 {
	x = (x ^ x>>33) * mix1
	x = (x ^ x>>33) * mix2
	return x ^ x>>33
}
