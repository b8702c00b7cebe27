package slab

import "unsafe"

// Image is a slab's changed pages as they were at Freeze.
//
// Random writes reach every page within milliseconds, so copying a page at its
// first write would double the memory. Only the old value of each line is kept.
type Image struct {
	Slab  *Slab
	Pages []int // for reading only
}

// firstPage is shared by images, most of which have no other. It never changes.
var firstPage = [1]int{0}

type pageRef struct {
	slab *Slab
	page int
}

type undoLog struct {
	kept  [PageSize / LineSize / 64]uint64
	lines []oldLine
}

type oldLine struct {
	line  uint16
	bytes [LineSize]byte
}

func (l *undoLog) size() int64 {
	const entrySize = 64 // in the pool's map, with its share of the spare room
	return entrySize + int64(unsafe.Sizeof(*l)) + int64(cap(l.lines))*int64(unsafe.Sizeof(oldLine{}))
}

// Freeze returns an image of the dirty pages, which become clean. A slab has
// one image at a time, until Close.
func (s *Slab) Freeze() Image {
	image := Image{Slab: s}
	for page := range s.Pages() {
		if *s.state(page)&dirty == 0 {
			continue
		}
		s.markClean(page)
		*s.state(page) = frozen
		if page == 0 {
			image.Pages = firstPage[:]
		} else {
			image.Pages = append(image.Pages, page)
		}
	}
	s.imaged = true
	return image
}

func (s *Slab) keepLine(page, line int) {
	pool, ref := s.pool.root(), pageRef{s, page}
	log := pool.undo[ref]
	if log == nil {
		if pool.undo == nil {
			pool.undo = map[pageRef]*undoLog{}
		}
		log = new(undoLog)
		pool.undo[ref] = log
		pool.undoSize += log.size()
	}
	if bit := uint64(1) << (line % 64); log.kept[line/64]&bit == 0 {
		log.kept[line/64] |= bit
		old := oldLine{line: uint16(line)}
		copy(old.bytes[:], s.Page(page)[line*LineSize:])
		pool.undoSize -= log.size()
		log.lines = append(log.lines, old)
		pool.undoSize += log.size()
	}
}

// AppendPage appends one of Pages to dst. Each can be read once.
func (im Image) AppendPage(dst []byte, page int) []byte {
	start := len(dst)
	dst = append(dst, im.Slab.Page(page)...)
	for _, old := range im.Slab.thaw(page) {
		copy(dst[start+int(old.line)*LineSize:], old.bytes[:])
	}
	return dst
}

func (s *Slab) thaw(page int) []oldLine {
	*s.state(page) &^= frozen
	pool, ref := s.pool.root(), pageRef{s, page}
	log := pool.undo[ref]
	if log == nil {
		return nil
	}
	delete(pool.undo, ref)
	if len(pool.undo) == 0 {
		pool.undo = nil // a map never shrinks
	}
	pool.undoSize -= log.size()
	return log.lines
}

// Close ends the image. Unless it was stored, its pages are dirty again.
func (im Image) Close(stored bool) {
	s := im.Slab
	for _, page := range im.Pages {
		s.thaw(page)
		if !stored && !s.released {
			s.markDirty(page)
		}
	}
	s.imaged = false
	s.freeIfUnused()
}
