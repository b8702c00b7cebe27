// Package redisbloom has the headers that start RedisBloom's dumps. They are little-endian and unpadded.
package redisbloom

// BloomHeader starts the first chunk of BF.SCANDUMP. A BloomLayer follows it for each layer.
type BloomHeader struct {
	Items                    uint64
	Layers, Flags, Expansion uint32
}

// BloomLayer describes one layer of a Bloom filter.
type BloomLayer struct {
	Bytes, Bits, Items     uint64
	ErrorRate, BitsPerItem float64
	Hashes                 uint32
	Capacity               uint64
	Log2Bits               uint8
}

// CuckooHeader is the first chunk of CF.SCANDUMP. Buckets are those of the first table.
type CuckooHeader struct {
	Items, Buckets, Deletes, Tables      uint64
	BucketSize, MaxIterations, Expansion uint16
}
