// Package cuckoo is a growing, counting cuckoo filter: a compact multiset that
// answers "absent" or "maybe", and from which items can be deleted.
//
// An item that was added reads as present until it has been deleted as often.
// Delete only what you added: any other delete removes a neighbour as often as
// a lookup is a false positive.
//
// Any number of goroutines may read a filter at once, but a call that changes
// it needs it to itself. The same calls always give the same bytes.
//
// The batch methods are the fast ones, as they wait for memory once a batch.
package cuckoo

import (
	"errors"
	"math"

	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/slab"
)

// Hash is an item's hash, as [Filter.HashAll] makes it.
type Hash = murmur.Hash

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
}

// New returns an empty filter.
func New(cfg Config) (*Filter, error) { return NewIn(nil, cfg) }

// NewIn returns an empty filter whose memory comes from pool.
func NewIn(pool *slab.Pool, cfg Config) (*Filter, error) {
	cfg, first, err := cfg.plan()
	if err != nil {
		return nil, err
	}
	return assemble(pool, cfg, []table{first})
}

// assemble gives tables their slabs and charges for their counters, all or nothing.
func assemble(pool *slab.Pool, cfg Config, tables []table) (*Filter, error) {
	var slabs, counters int64
	for i := range tables {
		slabs += int64(tables[i].size())
		counters += tables[i].countersSize()
		if slabs > maxFilterSize {
			return nil, ErrNoMemory
		}
	}
	if err := pool.Charge(slabs + counters); err != nil {
		return nil, err
	}
	refund(pool, slabs)
	for i := range tables {
		// The pool has just shown that it has room, and no table passes slab.MaxSize.
		tables[i].slab, _ = pool.New(tables[i].size())
	}
	f := &Filter{
		tables: tables, pool: pool, multiplier: 1,
		capacity: cfg.Capacity, errorRate: cfg.ErrorRate, salt: cfg.Salt,
		maxIterations: uint16(cfg.MaxIterations), expansion: uint16(cfg.Expansion),
	}
	if !f.Imported() {
		f.multiplier = murmur.Mix(cfg.Salt+golden) | 1
	}
	return f, nil
}

const (
	golden        = 0x9e3779b97f4a7c15
	maxFilterSize = 1 << 56
)

// refund gives memory back to the pool, which never refuses it.
func refund(pool *slab.Pool, size int64) { _ = pool.Charge(-size) }

// LimitTables makes growth past n tables fail with [ErrTooManyTables]. There is
// no limit at first, or when n is 0. The limit is not part of the state.
func (f *Filter) LimitTables(n int) { f.maxTables = int32(min(max(n, 0), math.MaxInt32)) }

// Config returns the settings, with defaults filled in and the expansion rounded.
func (f *Filter) Config() Config {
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

// Slabs returns each table's memory, oldest first.
func (f *Filter) Slabs() []*slab.Slab {
	slabs := make([]*slab.Slab, len(f.tables))
	for i := range f.tables {
		slabs[i] = f.tables[i].slab
	}
	return slabs
}

// Release gives the filter's memory back to its pool. It must not be used again.
func (f *Filter) Release() {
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

func (f *Filter) grow() error {
	switch n := len(f.tables); {
	case f.expansion == 0:
		return ErrFull
	case f.maxTables > 0 && n >= int(f.maxTables), f.Imported() && n >= maxImportedTables:
		return ErrTooManyTables
	}
	next, err := successor(f.newest().shape, int(f.expansion), f.nextBits())
	if err != nil {
		return err
	}
	if next.slab, err = f.pool.New(next.size()); err != nil {
		return err
	}
	f.tables = append(f.tables, next)
	return nil
}
