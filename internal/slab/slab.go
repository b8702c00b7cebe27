// Package slab holds the memory that filters live in. It counts that memory
// against a limit, notes which pages change, and can show a slab as it was at
// one moment while writes go on.
//
// Nothing here locks. Reading Bytes is safe beside Freeze and an Image's
// methods; every other call needs the whole pool to itself.
package slab

const (
	// LineSize is a cache line. Bytes starts on a multiple of it.
	LineSize = 64
	// PageSize is the unit that is stored.
	PageSize = 64 << 10

	// Slabs from one huge page up live outside the Go heap, where the
	// collector would otherwise let as much garbage pile up beside them.
	mapThreshold = 2 << 20
)

// The states of a page. It can be both: changed again while an image is read.
const (
	dirty = 1 << iota
	frozen
)

// Slab is a run of bytes. Call Touch before changing any of them.
type Slab struct {
	Bytes []byte
	// ID is the name that the slab is stored under, or 0 if it never was.
	ID uint64

	pool     *Pool
	pages    []uint8
	onePage  [1]uint8 // backs pages in a small slab, saving an allocation
	imaged   bool
	released bool
}

func newSlab(pool *Pool, size int) *Slab {
	s := &Slab{pool: pool}
	if s.pages = s.onePage[:]; size > PageSize {
		s.pages = make([]uint8, (size+PageSize-1)/PageSize)
	}
	if s.mapped(size) {
		s.Bytes = mapBytes(size)
	} else {
		// The allocator aligns whole lines, as its size classes are multiples of them.
		s.Bytes = make([]byte, size, (size+LineSize-1)&^(LineSize-1))
	}
	return s
}

func (s *Slab) mapped(size int) bool { return s.pool != nil && size >= mapThreshold }

// Touch announces a change to the line that holds the byte at offset.
func (s *Slab) Touch(offset uint64) {
	if s.pages[offset/PageSize] != dirty {
		s.firstTouch(offset)
	}
}

func (s *Slab) firstTouch(offset uint64) {
	page := int(offset / PageSize)
	if s.pages[page]&frozen != 0 {
		s.keepLine(page, int(offset%PageSize/LineSize))
	}
	s.markDirty(page)
}

func (s *Slab) markDirty(page int) {
	if pool := s.pool.root(); pool != nil && s.pages[page]&dirty == 0 {
		pool.dirty += int64(len(s.Page(page)))
	}
	s.pages[page] |= dirty
}

// Write copies data to offset, touching the lines on the way.
func (s *Slab) Write(offset uint64, data []byte) {
	for at := offset &^ (LineSize - 1); at < offset+uint64(len(data)); at += LineSize {
		s.Touch(at)
	}
	copy(s.Bytes[offset:], data)
}

// Pages is the number of pages.
func (s *Slab) Pages() int { return len(s.pages) }

// Page returns one page's bytes. The last page may be short.
func (s *Slab) Page(page int) []byte {
	return s.Bytes[page*PageSize : min((page+1)*PageSize, len(s.Bytes))]
}

// Release gives the memory back. The slab must not be used again, but an image
// of it stays readable.
func (s *Slab) Release() {
	pool := s.pool.root()
	if pool == nil {
		return
	}
	pool.used -= int64(len(s.Bytes))
	for page := range s.pages {
		s.markClean(page)
	}
	if s.ID != 0 {
		pool.released = append(pool.released, Extent{s.ID, len(s.Bytes)})
	}
	s.released = true
	s.freeIfUnused()
}

func (s *Slab) markClean(page int) {
	if s.pages[page]&dirty != 0 {
		s.pages[page] &^= dirty
		s.pool.root().dirty -= int64(len(s.Page(page)))
	}
}

func (s *Slab) freeIfUnused() {
	if !s.released || s.imaged {
		return
	}
	if s.mapped(len(s.Bytes)) {
		unmapBytes(s.Bytes)
	}
	s.Bytes = nil
}
