//go:build !purego

package cuckoo

import (
	"math"

	"golang.org/x/sys/cpu"
)

func fetchWords(b *batch, bytes []byte, grownBits, multiplier uint64, hashes []Hash) {
	if cpu.X86.HasAVX512DQ && cpu.X86.HasBMI2 && len(bytes)/8 <= math.MaxUint32 {
		fetchWordsAVX512(b, bytes, grownBits, multiplier, hashes[:min(len(hashes), batchSize)])
	} else {
		fetchWordsGo(b, bytes, grownBits, multiplier, hashes)
	}
}

func probeWords(b *batch, bytes []byte, found []bool) {
	if cpu.X86.HasAVX2 {
		probeWordsAVX2(b, bytes, found[:min(len(found), batchSize)])
	} else {
		probeWordsGo(b, bytes, found)
	}
}

// fetchWordsAVX512 is fetchWordsGo for eight items at a time, in a table of fewer
// than 2^32 buckets. It fills the batch up to a multiple of eight.
//
//go:noescape
func fetchWordsAVX512(b *batch, bytes []byte, grownBits, multiplier uint64, hashes []Hash)

// probeWordsAVX2 is probeWordsGo with an item's eight slots side by side.
//
//go:noescape
func probeWordsAVX2(b *batch, bytes []byte, found []bool)
