package murmur

import "encoding/binary"

// Multiplier64A is MurmurHash64A's constant.
const Multiplier64A = 0xc6a4a7935bd1e995

// Sum64A is MurmurHash64A, which filters imported from RedisBloom use.
func Sum64A(item []byte, seed uint64) uint64 {
	const m, shift = Multiplier64A, 47
	h := seed ^ uint64(len(item))*m
	for ; len(item) >= 8; item = item[8:] {
		k := binary.LittleEndian.Uint64(item) * m
		h = (h ^ (k^k>>shift)*m) * m
	}
	if len(item) > 0 {
		var tail [8]byte
		copy(tail[:], item)
		h = (h ^ binary.LittleEndian.Uint64(tail[:])) * m
	}
	h = (h ^ h>>shift) * m
	return h ^ h>>shift
}
