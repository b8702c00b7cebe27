package filter

import (
	"sync/atomic"

	"github.com/weir/weir/internal/slab"
)

// A memoryAccount counts a keyspace's memory against its limit, by the charges in rules.go.
//
// The pool and the overhead follow from the log alone, and the keyspace's lock
// guards them. The limit and the reservations belong to this process, so Apply
// never reads them: they reach it as an entry's MemoryLimit.
type memoryAccount struct {
	pool     slab.Pool // the slabs of filters and journals
	overhead int64     // the charges for keys and for guards' configurations

	limit    atomic.Int64
	reserved atomic.Int64 // for staged filters, which have pools of their own
}

func (a *memoryAccount) used() int64 { return a.pool.Used() + a.overhead + a.reserved.Load() }

// entryLimit is the MemoryLimit of an entry that is committed now.
func (a *memoryAccount) entryLimit() int64 { return a.limit.Load() - a.reserved.Load() }

// beginMutation limits the pool to what an entry's MemoryLimit leaves for slabs.
func (a *memoryAccount) beginMutation(entryLimit int64) {
	a.pool.Limit = entryLimit - a.overhead - newKeyReserve
}

// charge adds to the overhead, if the mutation's limit has room for that.
func (a *memoryAccount) charge(bytes int64) error {
	if a.pool.Used()+bytes > a.pool.Limit {
		return ErrNoMemory
	}
	a.overhead += bytes
	return nil
}
