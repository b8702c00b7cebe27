package cuckoo

import (
	"cmp"
	"fmt"
	"math"
)

// Sizing decides stored bytes, so it must come out alike on every processor. It
// uses only exactly rounded arithmetic, and never adds to a bare product, which
// the compiler may fuse.

const (
	// shortBits is what a stored error rate of 0 stands for.
	shortBits = 16
	// Shorter fingerprints offer too few alternate buckets to fill a large table.
	minBits = 8
	maxBits = 32

	// Most filters never grow, so the first table gets most of the error rate.
	firstShare = 0.75
)

// loads returns the thousandths of its slots that a table fills at its capacity,
// and at its limit. The limit stays short of the load at which placing items
// becomes impossible, as searches grow long near it.
func loads(bucketSize uint8) (atCapacity, atLimit uint64) {
	switch bucketSize {
	case 1:
		return 350, 450
	case 2:
		return 840, 870
	case 3:
		return 920, 935
	default:
		return 950, 960
	}
}

// firstBuckets is even, which keeps an item's two buckets apart. It allows for
// chance, which crowds small tables and small buckets most.
func (c Config) firstBuckets() uint64 {
	capacity := min(c.Capacity, 1<<50) // still far more than a slab holds
	squaredMargin := 36 * capacity / uint64(min(c.BucketSize, DefaultBucketSize))
	items := capacity + uint64(math.Ceil(math.Sqrt(float64(squaredMargin))))
	load, _ := loads(uint8(c.BucketSize))
	perPair := 2 * uint64(c.BucketSize) * load
	return (items*1000 + perPair - 1) / perPair * 2
}

// matchRate is how many of used fingerprints an absent item is expected to
// match, which bounds the error rate. Each lies in one of the item's two buckets
// with chance 2/buckets, and then equals its fingerprint with chance 1/values.
func (s *shape) matchRate(used uint64) float64 {
	return 2 * float64(used) / float64(s.buckets) / float64(s.values())
}

// worstRate is the match rate of a table at its limit.
func (s *shape) worstRate() float64 {
	_, load := loads(s.bucketSize)
	return float64(2*uint64(s.bucketSize)*load) / float64(1000*s.values())
}

// MinErrorRate is the lowest rate that can be asked for with a bucket size, which
// is that of a full table of 32-bit fingerprints. It is also the default.
func MinErrorRate(bucketSize int) float64 {
	s := shape{bucketSize: uint8(cmp.Or(bucketSize, DefaultBucketSize)), bits: maxBits}
	return s.worstRate()
}

// firstBits is the shortest fingerprint that keeps the first table within its share of the error rate.
func (c Config) firstBits() (uint8, error) {
	if c.ErrorRate == 0 {
		return shortBits, nil
	}
	if least := MinErrorRate(c.BucketSize); c.ErrorRate < least {
		// The 1% keeps the rounded figure from being refused in its turn.
		return 0, fmt.Errorf("%w: the least possible with a bucket size of %d is %.3g",
			ErrErrorRate, c.BucketSize, least*1.01)
	}
	share := c.ErrorRate
	if c.Expansion > 0 {
		share *= firstShare
	}
	s := shape{bucketSize: uint8(c.BucketSize), bits: minBits}
	for s.bits < maxBits && s.worstRate() > share {
		s.bits++
	}
	return s.bits, nil
}

// nextBits is the fingerprint width of the next table. Table i gets 1/(i(i+1))
// of the error rate that the first left over, and these shares sum to 1.
func (f *Filter) nextBits() uint8 {
	s := f.newest().shape
	if f.errorRate == 0 {
		return s.bits
	}
	i := uint64(len(f.tables))
	share := (f.errorRate - f.tables[0].worstRate()) / float64(i*(i+1))
	for s.bits < maxBits && s.worstRate() > share {
		s.bits++
		s.extraBits++
	}
	return s.bits
}
