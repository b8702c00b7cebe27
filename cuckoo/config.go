package cuckoo

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
)

// The recommended settings. Only the expansion must be asked for, as 0 has its own meaning.
const (
	DefaultBucketSize    = 4
	DefaultMaxIterations = 500
	DefaultExpansion     = 2
)

const maxExpansion = 32768

// ErrErrorRate means that no fingerprint is long enough for the error rate asked for.
var ErrErrorRate = errors.New("error rate is too low")

// Config describes a filter. Only Capacity is required.
type Config struct {
	// Capacity is the number of items that the filter holds without growing.
	Capacity uint64
	// ErrorRate bounds the share of false positives, also through growth while
	// fingerprints fit 32 bits. 0 means 32-bit fingerprints, which give 1.8e-9
	// for each full table at the default bucket size. A higher rate saves memory,
	// but is also the chance that deleting an absent item removes another one.
	ErrorRate float64
	// BucketSize is the number of fingerprints in a bucket, from 1 to 255.
	// 0 means DefaultBucketSize.
	BucketSize int
	// MaxIterations is the number of buckets, from 1 to 65535, that an add
	// searches for room in a table that already holds its capacity.
	// 0 means DefaultMaxIterations.
	MaxIterations int
	// Expansion is how many times larger each new table is, up to 32768 and
	// rounded up to a power of two. 0 means that the filter never grows.
	// With 1 the first 32 tables are equal, and later ones double.
	Expansion int
	// Salt decides which items are false positives.
	Salt uint64
}

// Size is the bytes that [New] would take.
func (c Config) Size() (uint64, error) {
	_, first, err := c.withErrorRate().plan()
	return first.size(), err
}

// withErrorRate spells out the default error rate. That is how the default is
// stored, because a stored rate of 0 has always stood for 16-bit fingerprints.
func (c Config) withErrorRate() Config {
	if c.ErrorRate == 0 {
		c.ErrorRate = MinErrorRate(c.BucketSize)
	}
	return c
}

// plan completes the settings and shapes the first table. It takes the error rate in its stored form.
func (c Config) plan() (Config, table, error) {
	c.BucketSize = cmp.Or(c.BucketSize, DefaultBucketSize)
	c.MaxIterations = cmp.Or(c.MaxIterations, DefaultMaxIterations)
	if err := c.check(); err != nil {
		return c, table{}, err
	}
	if c.Expansion > 0 {
		c.Expansion = 1 << bits.Len(uint(c.Expansion-1))
	}
	width, err := c.firstBits()
	if err != nil {
		return c, table{}, err
	}
	first, err := newTable(shape{
		buckets: c.firstBuckets(), bucketSize: uint8(c.BucketSize), bits: width,
	})
	return c, first, err
}

func (c Config) check() error {
	switch {
	case c.Capacity == 0:
		return errors.New("capacity must be at least 1")
	case !(c.ErrorRate >= 0 && c.ErrorRate < 1):
		return fmt.Errorf("error rate %v is not between 0 and 1", c.ErrorRate)
	case c.BucketSize < 1 || c.BucketSize > math.MaxUint8:
		return fmt.Errorf("bucket size %d is not from 1 to %d", c.BucketSize, math.MaxUint8)
	case c.MaxIterations < 1 || c.MaxIterations > math.MaxUint16:
		return fmt.Errorf("max iterations %d is not from 1 to %d", c.MaxIterations, math.MaxUint16)
	case c.Expansion < 0 || c.Expansion > maxExpansion:
		return fmt.Errorf("expansion %d is not from 0 to %d", c.Expansion, maxExpansion)
	}
	return nil
}

// checkStored is check for settings that were read back, and so are rounded already.
func (c Config) checkStored() error {
	if c.Expansion&(c.Expansion-1) != 0 {
		return fmt.Errorf("expansion %d is not a power of two", c.Expansion)
	}
	return c.check()
}
