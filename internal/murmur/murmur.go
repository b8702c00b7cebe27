// Package murmur hashes items. Its outputs are part of weir's stored format.
package murmur

import "github.com/spaolacci/murmur3"

// The seed is large because murmur3's halves are correlated when the seed
// equals a short item's length.
const seed = 0x9747b28c

// Hash is an item's 128-bit hash. Items that collide can be built on purpose.
//
// The type has no name of its own, so that the bloom and cuckoo packages can offer
// the very same one without showing this package to their users.
type Hash = struct{ H1, H2 uint64 }

// Sum hashes one item.
func Sum(item []byte) Hash {
	h1, h2 := murmur3.Sum128WithSeed(item, seed)
	return Hash{h1, h2}
}

// SumAll sets hashes[i] to Sum(items[i]). Hashes must be at least as long as items.
func SumAll(hashes []Hash, items [][]byte) { sumAll(hashes[:len(items):len(hashes)], items) }

func sumEach(hashes []Hash, items [][]byte) {
	for i, item := range items {
		hashes[i] = Sum(item)
	}
}

// Mix is murmur3's finalizer, a bijection in which every bit moves every other.
func Mix(x uint64) uint64 {
	x = (x ^ x>>33) * 0xff51afd7ed558ccd
	x = (x ^ x>>33) * 0xc4ceb9fe1a85ec53
	return x ^ x>>33
}
