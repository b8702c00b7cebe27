package filter

import (
	"sync"

	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/slab"
)

// Staged is a filter being built outside Apply, where it holds up nobody.
// Fill it, Store it, CatchUp, commit an Install, and Close it whatever came of that.
type Staged struct {
	ks       *Keyspace
	filter   *Filter
	pool     *slab.Pool
	reserved int64
	adopted  bool
	caughtUp uint64 // adds from the journal that it holds and its stored form lacks
	added    [1024]bool
}

// Stage starts an empty filter, which counts against the memory limit at once.
func (ks *Keyspace) Stage(settings Settings) (*Staged, error) {
	size, err := settings.Size()
	if err != nil {
		return nil, err
	}
	s := &Staged{ks: ks, pool: new(slab.Pool), reserved: int64(size)}
	ks.reserved.Add(s.reserved)
	s.pool.Limit = s.reserved + ks.MaxMemory() - ks.UsedMemory()
	if s.filter, err = settings.create(s.pool); err != nil {
		ks.reserved.Add(-s.reserved)
		return nil, err
	}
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
	s.ks.writers.Lock()
	defer s.ks.writers.Unlock()
	s.ks.staged[s.filter.id] = s
	return s.filter.id, nil
}

// CatchUp does up to a bufferful of an Install's work ahead of time, and returns
// how many adds are left. Nothing need be stored: a replay of the Install adds the
// same hashes to the stored form in the same order, and so reaches the same state.
func (s *Staged) CatchUp(m *Install, buffer []murmur.Hash) (left uint64, err error) {
	s.ks.Read(func(v View) {
		var old *Filter
		if old, err = v.journalAt(m.Rebuild, m.Carried); err == nil {
			buffer = old.ReadJournal(buffer, m.Carried+s.caughtUp)
			s.caughtUp += uint64(len(buffer))
			left = old.Journaled() - m.Carried - s.caughtUp
		}
	})
	if err != nil {
		return 0, err
	}
	return left, s.Add(buffer)
}

// adopt moves the filter's memory into the keyspace.
func (s *Staged) adopt() *Filter {
	s.adopted = true
	delete(s.ks.staged, s.filter.id)
	s.ks.pool.Merge(s.pool)
	s.ks.reserved.Add(-s.reserved)
	return s.filter
}

// Close frees the filter, unless it was installed.
func (s *Staged) Close() {
	s.ks.lock()
	defer s.ks.unlock()
	if !s.adopted { // or closed
		s.ks.destroy(s.adopt())
	}
}
