//go:build !purego

package cuckoo

import (
	"math"

	"golang.org/x/sys/cpu"

	"github.com/weir/weir/internal/slab"
)

// The assembly code sees only this package's constants.
const (
	pageShift    = 16
	touchedState = slab.TouchedState

	_ = uint(slab.PageSize-1<<pageShift) + uint(1<<pageShift-slab.PageSize) // It compiles only if they are equal.
)

func (p plain[S]) fetch(b *batch, multiplier uint64, hashes []Hash, from int, both bool) {
	hashes = hashes[:min(len(hashes), batchSize)]
	switch {
	case !cpu.X86.HasBMI2:
		p.fetchPortable(b, multiplier, hashes, from, both)
	case cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && uint64(len(p.bytes))/p.bucketBytes() <= math.MaxUint32:
		fetchAVX512(b, p.bytes, p.grownBits, multiplier, hashes[from:], uint64(^S(0)), p.bucketBytes(), from, both)
	default:
		fetchBMI2(b, p.bytes, p.grownBits, multiplier, hashes[from:], uint64(^S(0)), p.bucketBytes(), from, both)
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

func (p plain[S]) place(b *batch, memory *slab.Slab, start, end int, stopAtHeld bool) int {
	if !cpu.X86.HasAVX2 || p.slotBytes() != 4 {
		return p.placePortable(b, memory, start, end, stopAtHeld)
	}
	next, untouched := place32AVX2(b, p.bytes, memory.PageStates(), start, end, stopAtHeld)
	if untouched {
		// Such pages come in runs, after a snapshot or during one.
		return p.placePortable(b, memory, next, end, stopAtHeld)
	}
	return next
}

// place32AVX2 is placePortable with a bucket's four 32-bit slots side by side. It
// cannot call Touch, so it also stops, and says so, at an item whose page needs that.
//
//go:noescape
func place32AVX2(b *batch, bytes []byte, pageStates *uint8, start, end int, stopAtHeld bool) (next int, untouched bool)

// fetchBMI2 is fetchPortable with each prefetch issued as soon as it is known.
// Hashes are those of the items from from on, and values is the largest fingerprint.
//
//go:noescape
func fetchBMI2(b *batch, bytes []byte, grownBits, multiplier uint64, hashes []Hash, values, bucketBytes uint64, from int, both bool)

// fetchAVX512 is fetchBMI2 for eight items at a time, in a table of fewer than
// 2^32 buckets. It fills the batch up to a multiple of eight.
//
//go:noescape
func fetchAVX512(b *batch, bytes []byte, grownBits, multiplier uint64, hashes []Hash, values, bucketBytes uint64, from int, both bool)

// probe16AVX2 is probePortable with an item's eight 16-bit slots side by side.
//
//go:noescape
func probe16AVX2(b *batch, bytes []byte, found []bool)

// probe32AVX2 is probePortable with a bucket's four 32-bit slots side by side.
//
//go:noescape
func probe32AVX2(b *batch, bytes []byte, found []bool)
