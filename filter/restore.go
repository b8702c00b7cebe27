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

// Restore brings back a stored filter, whatever the memory limit. Fill copies
// a slab's stored pages into it.
func (ks *Keyspace) Restore(stored Record, fill func(*slab.Slab) error) error {
	r, err := decodeRecord(stored.Bytes)
	if err != nil {
		return err
	}
	ks.lock.Lock()
	defer ks.lock.Unlock()
	pool := &ks.memory.pool
	if r.staged {
		pool = new(slab.Pool)
	}
	pool.Limit, pool.Gradual = math.MaxInt64, false
	if err := r.allocate(pool); err != nil {
		return err
	}
	r.id = stored.ID
	ks.lastID.Store(max(ks.lastID.Load(), r.id, slices.Max(r.slabIDs)))
	if r.staged {
		ks.staging.stored[r.id] = &Staged{ks: ks, filter: r.Filter, pool: pool}
	} else {
		ks.put(r.Key(), r.Filter)
	}
	if r.rebuild().claimed() {
		ks.claims.add(r.Key(), &ks.catalog)
	}
	for i, s := range r.slabs() {
		s.ID = r.slabIDs[i]
		if err := fill(s); err != nil {
			return err
		}
	}
	return nil
}
