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
	mapThreshold = hugePageSize
	hugePageSize = 2 << 20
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
	onePage  uint8 // see state
	imaged   bool
	released bool
	gradual  bool // see Pool.Gradual
}

func newSlab(pool *Pool, size int, gradual bool) *Slab {
	s := &Slab{pool: pool}
	// The allocator aligns whole lines, as its size classes are multiples of them.
	capacity := roundUp(size, LineSize)
	if size > PageSize {
		capacity += roundUp(pagesIn(size), LineSize)
	}
	if s.mapped(size) {
		s.mapBytes(size, capacity, gradual)
		pool.root().mapped += int64(size)
	} else {
		s.Bytes = make([]byte, size, capacity)
	}
	return s
}

func roundUp(size, unit int) int { return (size + unit - 1) / unit * unit }

func pagesIn(size int) int { return (size + PageSize - 1) / PageSize }

// state is where a page's state is kept. A slab of several pages has them at the
// far end of Bytes' capacity, so that a million small ones need no slice for it.
func (s *Slab) state(page int) *uint8 {
	if len(s.Bytes) <= PageSize {
		return &s.onePage
	}
	return &s.Bytes[:cap(s.Bytes)][cap(s.Bytes)-1-page]
}

// Pool is where the slab came from.
func (s *Slab) Pool() *Pool { return s.pool }

func (s *Slab) mapped(size int) bool { return s.pool != nil && size >= mapThreshold }

// Touch announces a change to the line that holds the byte at offset.
func (s *Slab) Touch(offset uint64) {
	if !s.Touched(offset) {
		s.firstTouch(offset)
	}
}

// Touched reports whether Touch would have nothing to do.
func (s *Slab) Touched(offset uint64) bool { return *s.state(int(offset / PageSize)) == dirty }

// PageStates is Touched for assembly code. The state of page i is the byte i places
// before the result, and it equals TouchedState if Touch would have nothing to do.
func (s *Slab) PageStates() *uint8 { return s.state(0) }

// TouchedState is explained at [Slab.PageStates].
const TouchedState = dirty

func (s *Slab) firstTouch(offset uint64) {
	page := int(offset / PageSize)
	if *s.state(page)&frozen != 0 {
		s.keepLine(page, int(offset%PageSize/LineSize))
	}
	if s.mapped(len(s.Bytes)) && *s.state(page)&dirty == 0 {
		s.countDirtyPage(page)
	}
	s.markDirty(page)
}

func (s *Slab) markDirty(page int) {
	if pool := s.pool.root(); pool != nil && *s.state(page)&dirty == 0 {
		pool.dirty += int64(len(s.Page(page)))
	}
	*s.state(page) |= dirty
}

// Write copies data to offset, touching the lines on the way. It calls [Pool.Step] between pages.
func (s *Slab) Write(offset uint64, data []byte) {
	for ; len(data) > PageSize; offset, data = offset+PageSize, data[PageSize:] {
		s.write(offset, data[:PageSize])
		s.pool.Step()
	}
	s.write(offset, data)
}

func (s *Slab) write(offset uint64, data []byte) {
	for at := offset &^ (LineSize - 1); at < offset+uint64(len(data)); at += LineSize {
		s.Touch(at)
	}
	copy(s.Bytes[offset:], data)
}

// Pages is the number of pages.
func (s *Slab) Pages() int { return pagesIn(len(s.Bytes)) }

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
	if s.mapped(len(s.Bytes)) {
		pool.mapped -= int64(len(s.Bytes))
	}
	for page := range s.Pages() {
		s.markClean(page)
	}
	if s.ID != 0 {
		pool.released.Extents.Add(Extent{s.ID, len(s.Bytes)})
		pool.released.Size += int64(len(s.Bytes))
	}
	s.released = true
	s.freeIfUnused()
}

func (s *Slab) markClean(page int) {
	if *s.state(page)&dirty != 0 {
		*s.state(page) &^= dirty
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
