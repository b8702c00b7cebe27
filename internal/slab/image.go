package slab

import "unsafe"

// Image is a slab's changed pages as they were at Freeze.
//
// Random writes reach every page within milliseconds, so copying a page at its
// first write would double the memory. Only the old value of each line is kept.
type Image struct {
	Slab  *Slab
	Pages []int
}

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

const oldLineSize = int64(unsafe.Sizeof(oldLine{}))

// Freeze returns an image of the dirty pages, which become clean. A slab has
// one image at a time, until Close.
func (s *Slab) Freeze() Image {
	image := Image{Slab: s}
	for page, state := range s.pages {
		if state&dirty != 0 {
			s.markClean(page)
			s.pages[page] = frozen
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
	}
	if bit := uint64(1) << (line % 64); log.kept[line/64]&bit == 0 {
		log.kept[line/64] |= bit
		old := oldLine{line: uint16(line)}
		copy(old.bytes[:], s.Page(page)[line*LineSize:])
		log.lines = append(log.lines, old)
		pool.undoSize += oldLineSize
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
	s.pages[page] &^= frozen
	pool, ref := s.pool.root(), pageRef{s, page}
	log := pool.undo[ref]
	if log == nil {
		return nil
	}
	delete(pool.undo, ref)
	pool.undoSize -= int64(len(log.lines)) * oldLineSize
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
