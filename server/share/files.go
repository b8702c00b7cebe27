package share

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/sharing"
	"github.com/weir/weir/internal/slab"
)

const readWrite = unix.PROT_READ | unix.PROT_WRITE

var errFreed = errors.New("the slab was freed during its move")

// A file is memory that clients can map.
type file struct {
	descriptor int
	offset     int // of the slab
	// mapping is zero for a large slab, which owns its mapping.
	mapping sharing.Mapping
}

func newFile(size int) (*file, error) {
	descriptor, err := sharing.NewFile(size)
	if err != nil {
		return nil, err
	}
	f := &file{descriptor: descriptor}
	f.mapping, err = sharing.Map(descriptor, size, readWrite)
	return f.unless(err)
}

// newSmallFile returns a file that is sealed at once, so that only its mapping can write to it.
func newSmallFile(size int) (*file, error) {
	f, err := newFile(size)
	if err != nil {
		return nil, err
	}
	sharing.Populate(f.mapping.Bytes)
	return f.unless(sharing.Seal(f.descriptor))
}

// unless closes the file if there is an error.
func (f *file) unless(err error) (*file, error) {
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *file) close() {
	f.mapping.Unmap()
	_ = unix.Close(f.descriptor) // there is nothing to flush
}

// move puts a slab into a file. Writers wait for the copying of one huge page at most.
func (h *Hub) move(s *slab.Slab) error {
	var memory []byte
	var large bool
	err := whileLive(h.options.Keyspace.ReadLong, s, func() { memory, large = s.Bytes[:cap(s.Bytes)], s.Mapped() })
	if err != nil {
		return err
	}
	var f *file
	if large {
		f, err = h.moveInPlace(s, memory)
	} else {
		f, err = h.moveWhole(s, len(memory))
	}
	if err == nil {
		h.files[s] = f
	}
	return err
}

// whileLive calls do under one of the keyspace's locks, unless the slab is freed by then.
func whileLive(lock func(func(filter.View)), s *slab.Slab, do func()) (err error) {
	lock(func(filter.View) {
		if s.Freed() {
			err = errFreed
		} else {
			do()
		}
	})
	return err
}

func (h *Hub) moveWhole(s *slab.Slab, size int) (*file, error) {
	f, err := newSmallFile(size)
	if err != nil {
		return nil, err
	}
	return f.unless(whileLive(h.options.Keyspace.Rearrange, s, func() { s.MoveTo(f.mapping.Bytes) }))
}

// moveInPlace copies each huge page of a slab's memory to a file, and maps the copy over it. Readers see the
// same bytes at the same address throughout, so they go on, and the slab never takes twice its memory.
func (h *Hub) moveInPlace(s *slab.Slab, memory []byte) (*file, error) {
	offset := sharing.Skew(memory) // A huge page must be aligned both in the file and in memory.
	f, err := newFile(offset + len(memory))
	if err != nil {
		return nil, err
	}
	f.offset = offset
	for at := offset; at < len(f.mapping.Bytes); {
		end := min((at/sharing.HugePageSize+1)*sharing.HugePageSize, len(f.mapping.Bytes))
		piece, twin := memory[at-offset:end-offset], f.mapping.Bytes[at:end]
		sharing.Populate(twin)
		err := whileLive(h.options.Keyspace.ReadLong, s, func() {
			copy(twin, piece)
			if err := sharing.MapOver(piece, f.descriptor, at, readWrite); err != nil {
				// The old page may be gone too. The log has every write, so stopping loses nothing.
				panic(fmt.Sprintf("moving a filter into shared memory: %v", err))
			}
		})
		if err := errors.Join(err, h.ctx.Err()); err != nil {
			return f.unless(err)
		}
		at = end
	}
	f.mapping.Unmap()
	f.mapping = sharing.Mapping{}
	return f.unless(sharing.Seal(f.descriptor))
}

// moveBack closes a slab's file. A small slab that lives on returns to the heap.
func (h *Hub) moveBack(s *slab.Slab) {
	f := h.files[s]
	if size := len(f.mapping.Bytes); size > 0 {
		heap := make([]byte, size)
		_ = whileLive(h.options.Keyspace.Rearrange, s, func() { s.MoveTo(heap) }) // a freed one needs no move
	}
	f.close()
	delete(h.files, s)
}
