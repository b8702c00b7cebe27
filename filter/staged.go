package filter

import (
	"sync"

	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/slab"
)

// A stagingArea accounts for the filters that are being built outside Apply.
// Each has a pool of its own, so that filling it takes no lock, and meanwhile
// its size is reserved in the keyspace's account.
type stagingArea struct {
	memory *memoryAccount
	stored map[uint64]*Staged // those that an Install may name, by id
}

func newStagingArea(memory *memoryAccount) stagingArea {
	return stagingArea{memory: memory, stored: map[uint64]*Staged{}}
}

// create starts an empty filter. It calls used after making its reservation,
// so that two at once cannot both count on the same room.
func (a *stagingArea) create(settings Settings, used func() int64) (*Staged, error) {
	size, err := settings.Size()
	if err != nil {
		return nil, err
	}
	s := &Staged{pool: new(slab.Pool), reserved: int64(size)}
	a.memory.reserved.Add(s.reserved)
	s.pool.Limit = s.reserved + a.memory.limit.Load() - used()
	s.filter, err = settings.create(s.pool)
	if err != nil {
		a.memory.reserved.Add(-s.reserved)
		return nil, err
	}
	return s, nil
}

// adopt moves a staged filter's memory into the keyspace's own pool.
func (a *stagingArea) adopt(s *Staged) *Filter {
	s.adopted = true
	delete(a.stored, s.filter.id)
	a.memory.pool.Merge(s.pool)
	a.memory.reserved.Add(-s.reserved)
	return s.filter
}

func (a *stagingArea) freeStored() {
	for _, s := range a.stored {
		s.filter.free()
	}
	clear(a.stored)
}

// Staged is a filter being built outside Apply, where it holds up nobody.
// Fill it, Store it, CatchUp, commit an Install, and Close it whatever came of that.
type Staged struct {
	ks       *Keyspace
	filter   *Filter
	pool     *slab.Pool
	reserved int64
	adopted  bool   // by an Install, or by Close in order to free it
	caughtUp uint64 // adds from the journal that it holds and its stored form lacks
	added    [1024]bool
}

// Stage starts an empty filter, which counts against the memory limit at once.
func (ks *Keyspace) Stage(settings Settings) (*Staged, error) {
	s, err := ks.staging.create(settings, ks.UsedMemory)
	if err != nil {
		return nil, err
	}
	s.ks = ks
	return s, nil
}

// MemoryLimit is what the filter may grow to: the room that there was when it was staged.
func (s *Staged) MemoryLimit() int64 { return s.pool.Limit }

// Add adds items by their hashes.
func (s *Staged) Add(hashes []murmur.Hash) error {
	for len(hashes) > 0 {
		n := min(len(hashes), len(s.added))
		if _, err := s.filter.body.AddHashes(hashes[:n], s.added[:n]); err != nil {
			return err
		}
		hashes = hashes[n:]
	}
	return nil
}

// Filter is the filter so far, for reading until Close.
func (s *Staged) Filter() *Filter { return s.filter }

// Store makes the filter durable, and returns the id to Install it by.
func (s *Staged) Store() (id uint64, err error) {
	snapshot := &Snapshot{ks: s.ks, lock: new(sync.Mutex)}
	snapshot.include(s.filter, true)
	if err := snapshot.Save(); err != nil {
		return 0, err
	}
	s.ks.lock.writers.Lock()
	defer s.ks.lock.writers.Unlock()
	s.ks.staging.stored[s.filter.id] = s
	return s.filter.id, nil
}

// CatchUp does up to a bufferful of an Install's work ahead of time, and returns
// how many adds are left. Nothing need be stored: a replay of the Install adds the
// same hashes to the stored form in the same order, and so reaches the same state.
func (s *Staged) CatchUp(m *Install, buffer []murmur.Hash) (left uint64, err error) {
	s.ks.Read(func(v View) {
		var r *rebuildState
		r, err = v.rebuildAt(m.Rebuild, m.Carried)
		if err != nil {
			return
		}
		buffer = r.journal.read(buffer, m.Carried+s.caughtUp)
		s.caughtUp += uint64(len(buffer))
		left = r.journal.end - m.Carried - s.caughtUp
	})
	if err != nil {
		return 0, err
	}
	return left, s.Add(buffer)
}

// Close frees the filter, unless it was installed.
func (s *Staged) Close() {
	s.ks.lock.Lock()
	defer s.ks.lock.Unlock()
	if !s.adopted {
		s.ks.destroy(s.ks.staging.adopt(s))
	}
}
