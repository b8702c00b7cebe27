package slab

// Mapped reports whether Bytes, to its full capacity, is a mapping that the slab will unmap.
func (s *Slab) Mapped() bool { return s.mapped(len(s.Bytes)) }

// Freed reports whether the slab has been released, and no image reads its bytes any more.
func (s *Slab) Freed() bool { return s.Bytes == nil }

// MoveTo moves a slab that is not Mapped into memory as long as the capacity of Bytes.
// The caller owns that memory, and must keep it until the slab is Freed or has moved again.
func (s *Slab) MoveTo(memory []byte) {
	capacity := cap(s.Bytes)
	copy(memory, s.Bytes[:capacity])
	s.Bytes = memory[:len(s.Bytes):capacity]
}
