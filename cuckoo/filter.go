// Package cuckoo is a growing, counting cuckoo filter: a compact multiset that
// answers "absent" or "maybe", and from which items can be deleted.
//
// An item that was added reads as present until it has been deleted as often.
// Delete only what you added: any other delete removes a neighbour as often as
// a lookup is a false positive.
//
// A filter is a list of tables, each an array of buckets with a few slots. An item
// is stored as a fingerprint, 32 bits long unless [Config.ErrorRate] asks for less,
// in either of two buckets. The fingerprint and one bucket give the other bucket,
// so an add can make room by moving fingerprints, without knowing their items:
//
//	first bucket   [ 91 | 07 | 5e | c2 ]   full
//	second bucket  [ 3a | fp |    |    ]
//
// Any number of goroutines may read a filter at once, but a call that changes
// it needs it to itself. The same calls always give the same bytes.
//
// The batch methods are the fast ones, as they wait for memory once a batch.
//
// [Filter.WriteTo] saves a filter, and [Read] loads it. [FromRedisBloom] loads one
// that RedisBloom dumped.
package cuckoo

import (
	"errors"
	"math"

	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/slab"
)

// Hash is an item's hash, as [Filter.HashAll] makes it.
type Hash = struct{ H1, H2 uint64 }

// The reasons for which an add is refused. A refused add changes nothing.
var (
	ErrFull          = errors.New("filter is full")
	ErrTooManyTables = errors.New("filter has reached its limit of tables")
	ErrNoMemory      = slab.ErrNoMemory
)

// Filter is a cuckoo filter: a list of tables, oldest first.
type Filter struct {
	tables []table
	pool   *slab.Pool
	// multiplier mixes the salt into hashes. It is odd, so it loses no bits.
	multiplier uint64

	count, deletes uint64

	capacity      uint64
	errorRate     float64
	salt          uint64
	maxIterations uint16
	expansion     uint16
	maxTables     int32
	doubling      bool // see MaxEqualTables
}

// New returns an empty filter.
func New(cfg Config) (*Filter, error) {
	f := &Filter{doubling: true}
	if err := f.create(nil, cfg.withErrorRate()); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *Filter) create(pool *slab.Pool, cfg Config) error {
	cfg, first, err := cfg.plan()
	if err != nil {
		return err
	}
	return f.build(pool, blueprint{Config: cfg, tables: []table{first}})
}

// blueprint is a filter whose tables have no slabs yet.
type blueprint struct {
	Config
	count, deletes uint64
	tables         []table
}

// sizes returns the bytes that the tables' slabs and their counters take.
func (b *blueprint) sizes() (slabs, counters int64, err error) {
	for i := range b.tables {
		slabs += int64(b.tables[i].size())
		counters += b.tables[i].countersSize()
		if slabs > maxFilterSize {
			return 0, 0, ErrNoMemory
		}
	}
	return slabs, counters, nil
}

// build gives the tables their slabs and charges for their counters, all or
// nothing. With a nil pool they are on the Go heap.
func (f *Filter) build(pool *slab.Pool, b blueprint) error {
	slabs, counters, err := b.sizes()
	if err != nil {
		return err
	}
	if !pool.Fits(slabs + counters) {
		return ErrNoMemory
	}
	// Nothing below can fail: the pool has room, and no table passes slab.MaxSize.
	_ = pool.Charge(counters)
	for i := range b.tables {
		b.tables[i].slab, _ = pool.New(b.tables[i].size())
	}
	f.tables, f.pool, f.count, f.deletes = b.tables, pool, b.count, b.deletes
	f.capacity, f.errorRate, f.salt = b.Capacity, b.ErrorRate, b.Salt
	f.maxIterations, f.expansion = uint16(b.MaxIterations), uint16(b.Expansion)
	f.multiplier = 1
	if !f.Imported() {
		f.multiplier = murmur.Mix(b.Salt+golden) | 1
	}
	return nil
}

const (
	// golden is 2^64 over the golden ratio. It keeps a salt of 0 from mixing to 0.
	golden        = 0x9e3779b97f4a7c15
	maxFilterSize = 1 << 56
)

// refund gives memory back to the pool, which never refuses it.
func refund(pool *slab.Pool, size int64) { _ = pool.Charge(-size) }

// Config returns the settings, with the expansion rounded and defaults filled in.
// ErrorRate is 0 if none was asked for.
func (f *Filter) Config() Config {
	cfg := f.storedConfig()
	if cfg.ErrorRate == MinErrorRate(cfg.BucketSize) {
		cfg.ErrorRate = 0
	}
	return cfg
}

func (f *Filter) storedConfig() Config {
	return Config{
		Capacity: f.capacity, ErrorRate: f.errorRate, Salt: f.salt,
		BucketSize: int(f.tables[0].bucketSize), MaxIterations: int(f.maxIterations), Expansion: int(f.expansion),
	}
}

// Count is the number of items held, copies included.
func (f *Filter) Count() uint64 { return f.count }

// Deletes is the number of deletes since the last compaction.
func (f *Filter) Deletes() uint64 { return f.deletes }

// Buckets is the number of buckets in the first table.
func (f *Filter) Buckets() uint64 { return f.tables[0].buckets }

// Tables is the number of tables.
func (f *Filter) Tables() int { return len(f.tables) }

// FingerprintBits is the length of the fingerprints in the first table. Later tables may have longer ones.
func (f *Filter) FingerprintBits() int { return int(f.tables[0].bits) }

// Capacity is the number of items that all the tables are sized for.
func (f *Filter) Capacity() (capacity uint64) {
	for i := range f.tables {
		capacity += f.capacity << f.tables[i].shift
	}
	return capacity
}

// Size is the bytes in tables and counters.
func (f *Filter) Size() (size int64) {
	for i := range f.tables {
		size += int64(f.tables[i].size()) + f.tables[i].countersSize()
	}
	return size
}

// EstimatedErrorRate is the chance that an item never added reads as present now.
func (f *Filter) EstimatedErrorRate() float64 {
	var matches float64
	unplaced := f.count
	for i := range f.tables {
		t := &f.tables[i]
		used := t.used
		if t.imported {
			// A dump does not say how full each table is. They fill oldest first.
			used = min(unplaced, t.limit)
			unplaced -= used
		}
		matches += t.matchRate(used)
	}
	return -math.Expm1(-matches)
}

func (f *Filter) slabs() []*slab.Slab {
	slabs := make([]*slab.Slab, len(f.tables))
	for i := range f.tables {
		slabs[i] = f.tables[i].slab
	}
	return slabs
}

func (f *Filter) release() {
	for len(f.tables) > 0 {
		f.dropNewest()
	}
}

func (f *Filter) newest() *table { return &f.tables[len(f.tables)-1] }

func (f *Filter) dropNewest() {
	t := f.newest()
	t.slab.Release()
	refund(f.pool, t.countersSize())
	*t = table{}
	f.tables = f.tables[:len(f.tables)-1]
}
