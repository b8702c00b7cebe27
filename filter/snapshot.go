package filter

import (
	"sync"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/pile"
	"github.com/weir/weir/internal/slab"
)

// Snapshot is what changed since the last one, exactly as it was at Index.
type Snapshot struct {
	Index uint64
	// Header is nil for a staged filter, which belongs to no position in the log.
	Header  []byte
	Records []Record
	Images  []slab.Image
	// Removed and Released are the records and slabs to delete.
	Removed  pile.Pile[uint64]
	Released pile.Pile[slab.Extent]
	// Group is what a member's group knows at the same position. EndsGroup deletes all that is stored of a group.
	Group     []byte
	EndsGroup bool

	ks      *Keyspace
	lock    sync.Locker // keeps writers off the images
	changes changeSet   // to put back if it cannot be stored
	encoder encoder
}

// Record is a filter's stored form, without its pages.
type Record struct {
	ID    uint64
	Bytes []byte
}

// Backlog is about how many bytes a snapshot would write, and how many it would free.
func (ks *Keyspace) Backlog() (dirty, garbage int64) {
	const recordSize = 100
	ks.lock.writers.Lock()
	defer ks.lock.writers.Unlock()
	ks.changes.released.Join(ks.memory.pool.TakeReleased())
	return ks.memory.pool.Dirty() + ks.changes.alive*recordSize, ks.changes.released.Size
}

// Save passes the snapshot to the log's Store. Readers and writers go on meanwhile.
func (s *Snapshot) Save() error {
	err := s.ks.log.Store(s)
	s.close(err == nil)
	return err
}

// Freeze returns the changes since the last snapshot. Save them before the next call.
func (ks *Keyspace) Freeze() *Snapshot {
	ks.lock.writers.Lock()
	defer ks.lock.writers.Unlock()
	ks.changes.released.Join(ks.memory.pool.TakeReleased())
	changes := ks.changes.take()
	s := &Snapshot{
		Index:    ks.header.index,
		Header:   codec.Append(nil, ks.header.code),
		Records:  make([]Record, 0, len(changes.filters)),
		Images:   make([]slab.Image, 0, countSlabs(changes.filters)),
		Removed:  changes.removed,
		Released: changes.released.Extents,
		ks:       ks,
		lock:     &ks.lock.writers,
		changes:  changes,
	}
	ks.pacer.restart()
	for _, f := range changes.filters {
		s.include(f, false)
		ks.worked(itemsPerKey)
	}
	return s
}

func countSlabs(filters []*Filter) (count int) {
	for _, f := range filters {
		count += len(f.slabs())
	}
	return count
}

func (s *Snapshot) include(f *Filter, staged bool) {
	s.ks.assignID(&f.id)
	slabs := f.slabs()
	for _, part := range slabs {
		s.ks.assignID(&part.ID)
		s.Images = append(s.Images, part.Freeze())
	}
	s.Records = append(s.Records, Record{f.id, s.encoder.encode(f, slabs, staged)})
}

// assignID numbers a record or a slab that is stored for the first time.
func (ks *Keyspace) assignID(id *uint64) {
	if *id == 0 {
		*id = ks.lastID.Add(1)
	}
}

// AppendPage appends one of an image's pages to dst.
func (s *Snapshot) AppendPage(dst []byte, image slab.Image, page int) []byte {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.ks.lock.undoFreed.Broadcast()
	return image.AppendPage(dst, page)
}

func (s *Snapshot) close(stored bool) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.ks.lock.undoFreed.Broadcast()
	for _, image := range s.Images {
		image.Close(stored)
	}
	if !stored && s.Header != nil {
		s.ks.changes.putBack(s.changes)
	}
}
