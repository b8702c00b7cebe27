package filter

import (
	"math"
	"slices"
	"sync"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/slab"
)

// maxUndoSize is the most memory in old lines before writers wait for a snapshot to catch up.
const maxUndoSize = 32 << 20

// unsaved is what the next snapshot must write, beside the pool's dirty pages.
type unsaved struct {
	filters  []*Filter // some may be destroyed since
	alive    int64
	removed  []uint64
	released []slab.Extent
	garbage  int64 // at least the stored bytes of the released slabs
}

func (u *unsaved) add(f *Filter) {
	if !f.unsaved && f.body != nil {
		f.unsaved = true
		u.filters = append(u.filters, f)
		u.alive++
	}
}

// Snapshot is what changed since the last one, exactly as it was at Index.
type Snapshot struct {
	Index uint64
	// Header is nil for a staged filter, which belongs to no position in the log.
	Header  []byte
	Records []Record
	Images  []slab.Image
	// Removed and Released are the records and slabs to delete.
	Removed  []uint64
	Released []slab.Extent
	// Group is what a member's group knows at the same position. EndsGroup deletes all that is stored of a group.
	Group     []byte
	EndsGroup bool

	ks      *Keyspace
	lock    sync.Locker // keeps writers off the images
	filters []*Filter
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
	ks.writers.Lock()
	defer ks.writers.Unlock()
	ks.collectReleased()
	return ks.pool.Dirty() + ks.unsaved.alive*recordSize, ks.unsaved.garbage
}

func (ks *Keyspace) collectReleased() {
	for _, extent := range ks.pool.TakeReleased() {
		ks.unsaved.released = append(ks.unsaved.released, extent)
		ks.unsaved.garbage += int64(extent.Size)
	}
}

// Save passes the snapshot to the log's Store. Readers and writers go on meanwhile.
func (s *Snapshot) Save() error {
	err := s.ks.log.Store(s)
	s.close(err == nil)
	return err
}

// Freeze returns the changes since the last snapshot. Save them before the next call.
func (ks *Keyspace) Freeze() *Snapshot {
	ks.writers.Lock()
	defer ks.writers.Unlock()
	ks.collectReleased()
	s := &Snapshot{
		Index:    ks.header.index,
		Header:   codec.Append(nil, ks.header.code),
		Removed:  ks.unsaved.removed,
		Released: ks.unsaved.released,
		ks:       ks,
		lock:     &ks.writers,
		filters:  slices.DeleteFunc(ks.unsaved.filters, func(f *Filter) bool { return f.body == nil }),
	}
	ks.unsaved = unsaved{}
	s.Records = make([]Record, 0, len(s.filters)+len(s.Removed)) // so that a log can sort both in place
	s.Images = make([]slab.Image, 0, countSlabs(s.filters))
	for _, f := range s.filters {
		f.unsaved = false
		s.include(f, false)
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
	s.ks.identify(&f.id)
	slabs := f.slabs()
	for _, part := range slabs {
		s.ks.identify(&part.ID)
		s.Images = append(s.Images, part.Freeze())
	}
	s.Records = append(s.Records, Record{f.id, s.encoder.encode(f, slabs, staged)})
}

func (ks *Keyspace) identify(id *uint64) {
	if *id == 0 {
		*id = ks.lastID.Add(1)
	}
}

// AppendPage appends one of an image's pages to dst.
func (s *Snapshot) AppendPage(dst []byte, image slab.Image, page int) []byte {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.ks.undoFreed.Broadcast()
	return image.AppendPage(dst, page)
}

func (s *Snapshot) close(stored bool) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.ks.undoFreed.Broadcast()
	for _, image := range s.Images {
		image.Close(stored)
	}
	if stored || s.Header == nil {
		return
	}
	unsaved := &s.ks.unsaved
	unsaved.removed = append(unsaved.removed, s.Removed...)
	unsaved.released = append(unsaved.released, s.Released...)
	for _, f := range s.filters {
		unsaved.add(f)
	}
}

// RestoreHeader begins recovery, and returns the position that the stored state is at.
func (ks *Keyspace) RestoreHeader(data []byte) (index uint64, err error) {
	ks.lock()
	defer ks.unlock()
	err = codec.Decode(data, ks.header.code)
	for key := range ks.header.guards {
		ks.overhead += guardConfigSize(key)
	}
	return ks.header.index, err
}

// Restore brings back a stored filter, whatever the memory limit. Fill copies
// a slab's stored pages into it.
func (ks *Keyspace) Restore(stored Record, fill func(*slab.Slab) error) error {
	r, err := decodeRecord(stored.Bytes)
	if err != nil {
		return err
	}
	ks.lock()
	defer ks.unlock()
	pool := &ks.pool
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
		ks.staged[r.id] = &Staged{ks: ks, filter: r.Filter, pool: pool}
	} else {
		ks.put(r.Key(), r.Filter)
		ks.noteClaim(r.Filter)
	}
	for i, s := range r.slabs() {
		s.ID = r.slabIDs[i]
		if err := fill(s); err != nil {
			return err
		}
	}
	return nil
}
