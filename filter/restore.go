package filter

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/slab"
)

// RestoreHeader begins recovery, and returns the position that the stored state is at.
func (ks *Keyspace) RestoreHeader(data []byte) (index uint64, err error) {
	ks.lock.Lock()
	defer ks.lock.Unlock()
	err = codec.Decode(data, ks.header.code)
	ks.publishSlots()
	for key := range ks.header.guards {
		ks.memory.overhead += guardCharge(key)
	}
	ks.publishFollowing()
	ks.steady.note(ks.header.steady)
	return ks.header.index, err
}

// A Restorer brings back a stored filter, whatever the memory limit. It
// returns the filter's slabs, into which the caller copies their stored pages.
type Restorer func(Record) ([]*slab.Slab, error)

// Restore fills an empty keyspace with the records that read passes on.
// Their keys are indexed together at the end, so none can be found until it returns.
func (ks *Keyspace) Restore(read func(Restorer) error) error {
	defer ks.indexRestored()
	return read(ks.restore)
}

func (ks *Keyspace) restore(stored Record) ([]*slab.Slab, error) {
	r, err := decodeRecord(stored.Bytes)
	if err != nil {
		return nil, err
	}
	ks.lock.Lock()
	defer ks.lock.Unlock()
	pool := &ks.memory.pool
	if r.staged {
		pool = new(slab.Pool)
	}
	pool.Limit, pool.Gradual = math.MaxInt64, false
	if err := r.allocate(pool); err != nil {
		return nil, err
	}
	r.id = stored.ID
	ks.lastID.Store(max(ks.lastID.Load(), r.id, slices.Max(r.slabIDs)))
	if r.staged {
		ks.staging.stored[r.id] = &Staged{ks: ks, filter: r.Filter, pool: pool}
	} else {
		ks.catalog.list(r.Filter)
		ks.noteNamed(r.Filter)
	}
	if r.rebuild().claimed() {
		ks.claims.include(r.Key())
	}
	slabs := r.slabs()
	for i, s := range slabs {
		s.ID = r.slabIDs[i]
	}
	return slabs, nil
}

func (ks *Keyspace) indexRestored() {
	ks.lock.Lock()
	defer ks.lock.Unlock()
	for _, f := range ks.catalog.reindex() {
		ks.unname(f)
		ks.destroy(f)
	}
}
