package rebuild

import (
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/murmur"
)

const spoolBufferSize = 128 << 10

// A spool is a list of hashes: the last few in memory, and the rest in a temporary file.
type spool struct {
	open    func() (filter.Spool, error)
	file    filter.Spool // nil until the buffer first fills
	written uint64
	buffer  []byte
	scratch []byte
}

func (s *spool) len() uint64 { return s.written + uint64(len(s.buffer)/murmur.Size) }

func (s *spool) append(hashes []murmur.Hash) error {
	start, size := len(s.buffer), len(hashes)*murmur.Size
	s.buffer = slices.Grow(s.buffer, size)[:start+size]
	for i, h := range hashes {
		murmur.Put(s.buffer[start+i*murmur.Size:], h)
	}
	if len(s.buffer) < spoolBufferSize {
		return nil
	}
	return s.flush()
}

func (s *spool) flush() (err error) {
	if s.file == nil {
		s.file, err = s.open()
		if err != nil {
			return err
		}
	}
	if _, err := s.file.Write(s.buffer); err != nil {
		return err
	}
	s.written, s.buffer = s.len(), s.buffer[:0]
	return nil
}

// read fills hashes from a position on. The spool must hold them all.
func (s *spool) read(hashes []murmur.Hash, from uint64) error {
	if from < s.written {
		n := int(min(uint64(len(hashes)), s.written-from))
		s.scratch = slices.Grow(s.scratch[:0], n*murmur.Size)[:n*murmur.Size]
		if _, err := s.file.ReadAt(s.scratch, int64(from)*murmur.Size); err != nil {
			return err
		}
		decode(hashes[:n], s.scratch)
		hashes, from = hashes[n:], s.written
	}
	decode(hashes, s.buffer[(from-s.written)*murmur.Size:])
	return nil
}

func decode(hashes []murmur.Hash, data []byte) {
	for i := range hashes {
		hashes[i] = murmur.Get(data[i*murmur.Size:])
	}
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is wanted any more
	}
}
