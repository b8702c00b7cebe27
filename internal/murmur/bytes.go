package murmur

import "encoding/binary"

// Size is the length of a stored hash.
const Size = 16

// Put stores a hash in the first Size bytes of dst.
func Put(dst []byte, h Hash) {
	binary.LittleEndian.PutUint64(dst, h.H1)
	binary.LittleEndian.PutUint64(dst[8:], h.H2)
}

// Get reads a hash that Put stored.
func Get(src []byte) Hash {
	return Hash{binary.LittleEndian.Uint64(src), binary.LittleEndian.Uint64(src[8:])}
}
