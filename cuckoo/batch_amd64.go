//go:build !purego

package cuckoo

import (
	"math"

	"golang.org/x/sys/cpu"
)

func (p plain[S]) fetch(b *batch, multiplier uint64, hashes []Hash) {
	if cpu.X86.HasAVX512DQ && cpu.X86.HasBMI2 && uint64(len(p.bytes))/p.bucketBytes() <= math.MaxUint32 {
		fetchAVX512(b, p.bytes, p.grownBits, multiplier, hashes[:min(len(hashes), batchSize)], uint64(^S(0)), p.bucketBytes())
	} else {
		p.fetchPortable(b, multiplier, hashes)
	}
}

func (p plain[S]) probe(b *batch, found []bool) {
	switch {
	case !cpu.X86.HasAVX2:
		p.probePortable(b, found)
	case p.slotBytes() == 2:
		probe16AVX2(b, p.bytes, found[:min(len(found), batchSize)])
	default:
		probe32AVX2(b, p.bytes, found[:min(len(found), batchSize)])
	}
}

// fetchAVX512 is fetchPortable for eight items at a time, in a table of fewer than
// 2^32 buckets. Values is the largest fingerprint. It fills the batch up to a multiple of eight.
//
//go:noescape
func fetchAVX512(b *batch, bytes []byte, grownBits, multiplier uint64, hashes []Hash, values, bucketBytes uint64)

// probe16AVX2 is probePortable with an item's eight 16-bit slots side by side.
//
//go:noescape
func probe16AVX2(b *batch, bytes []byte, found []bool)

// probe32AVX2 is probePortable with a bucket's four 32-bit slots side by side.
//
//go:noescape
func probe32AVX2(b *batch, bytes []byte, found []bool)
