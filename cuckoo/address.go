package cuckoo

import (
	"math/bits"

	"github.com/weir/weir/internal/murmur"
)

// shape is all that decides where a table keeps an item.
//
// The shapes of a filter's tables nest: two items that share a spot in one table
// share a spot in every older one. A delete takes from the newest table that
// matches, so if it takes a neighbour's fingerprint, the neighbour matches the
// one that is left behind.
type shape struct {
	buckets    uint64
	bucketSize uint8
	bits       uint8 // in a fingerprint
	extraBits  uint8 // how many more than in the first table
	shift      uint8 // log2 of how many times larger than the first table
	imported   bool  // addressed as RedisBloom does
	// wordBits repeats bits if a bucket is four slots of 16 or 32 bits, and so whole words. Otherwise it is 0.
	wordBits uint8
}

// spot is a fingerprint, never 0, and the two buckets that may hold it.
type spot struct {
	fingerprint   uint64
	first, second uint64
}

func (s *shape) slots() uint64 { return s.buckets * uint64(s.bucketSize) }

func (s *shape) size() uint64 { return (s.slots()*uint64(s.bits) + 7) / 8 }

// values is the number of fingerprints: those that narrow to 0 are left out.
func (s *shape) values() uint64 { return 1<<(s.bits&63) - 1<<(s.extraBits&63) }

// salted returns the hash that tables are addressed by.
func (f *Filter) salted(h Hash) Hash { return Hash{H1: h.H1 * f.multiplier, H2: h.H2 * f.multiplier} }

func (s *shape) locate(h Hash) spot {
	if s.imported {
		return s.locateImported(h)
	}
	return s.spotAt(scale(h.H1, s.buckets), s.fingerprint(h.H2))
}

func (s *shape) fingerprint(hash uint64) uint64 { return scale(hash, s.values()) + 1<<(s.extraBits&63) }

// grownBits masks the low bits that growth has added to a bucket's number.
func (s *shape) grownBits() uint64 { return 1<<(s.shift&63) - 1 }

func (s *shape) spotAt(bucket, fingerprint uint64) spot {
	return spot{fingerprint, bucket, s.alternate(bucket, fingerprint)}
}

// alternate maps each of a fingerprint's two buckets to the other.
func (s *shape) alternate(bucket, fingerprint uint64) uint64 {
	if s.imported {
		return s.alternateImported(bucket, fingerprint)
	}
	return mirror(bucket, pivot(fingerprint>>(s.extraBits&63), s.buckets), s.buckets, s.grownBits())
}

// pivot depends only on the bits that a fingerprint has in the first table.
func pivot(firstFingerprint, buckets uint64) uint64 {
	return scale(murmur.Mix(firstFingerprint), buckets)
}

// mirror subtracts a bucket's number in the first table from an odd number, which
// always changes it. It only flips the grown bits, so that no borrow spoils the nesting.
func mirror(bucket, pivot, buckets, grownBits uint64) uint64 {
	other := (pivot | grownBits<<1 | 1) - bucket
	other += buckets & uint64(int64(other)>>63)
	return other ^ pivot&grownBits
}

// narrow returns the spot in this table of the items that are at p in a newer one.
func (s *shape) narrow(newer *shape, p spot) spot {
	if s.imported {
		return s.spotAt(p.first&(s.buckets-1), p.fingerprint)
	}
	return s.spotAt(p.first>>(newer.shift-s.shift), p.fingerprint>>(newer.bits-s.bits))
}

// scale maps x evenly onto [0, n). Doubling n adds a bit to the end of the result.
func scale(x, n uint64) uint64 {
	high, _ := bits.Mul64(x, n)
	return high
}
