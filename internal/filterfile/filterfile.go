// Package filterfile is the format in which the bloom and cuckoo packages save a
// filter for their users. Numbers are little-endian, and checksums are CRC-32C.
//
//	magic (8 bytes) | version (1) | state's length (8) | state | checksum (4) | data | checksum (4)
//
// The state describes the filter, and so decides the length of the data, which
// is the bytes of its slabs in order. Each checksum covers all that comes before
// it. The first is there so that a damaged state is never acted on.
//
// A reader takes nothing past the last checksum, so other things may follow in
// the same stream. It believes no length: its memory grows only as bytes arrive.
package filterfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"math"

	"github.com/weir/weir/internal/slab"
)

const version = 1

// Magic opens a file, and tells the kinds of filter apart.
type Magic = [8]byte

type header struct {
	Magic     Magic
	Version   uint8
	StateSize uint64
}

// ErrDamaged means that the bytes are not those that were written.
var ErrDamaged = errors.New("the checksum does not match")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Write saves a filter, and returns the number of bytes written.
func Write(w io.Writer, magic Magic, state []byte, slabs []*slab.Slab) (written int64, err error) {
	var sum uint32
	write := func(part []byte) {
		if err == nil {
			var n int
			n, err = w.Write(part)
			written += int64(n)
			sum = crc32.Update(sum, castagnoli, part)
		}
	}
	// Append fails only for a type without a fixed size.
	start, _ := binary.Append(nil, binary.LittleEndian, header{magic, version, uint64(len(state))})
	write(append(start, state...))
	write(binary.LittleEndian.AppendUint32(nil, sum))
	for _, s := range slabs {
		write(s.Bytes)
	}
	write(binary.LittleEndian.AppendUint32(nil, sum))
	return written, err
}

// Read loads a filter. It passes the state to load, which must call [ReadData] on data.
//
// The error is [io.EOF] if r is empty, and wraps [io.ErrUnexpectedEOF] if r ends early.
func Read(r io.Reader, magic Magic, load func(state []byte, data io.Reader) error) error {
	sum := crc32.New(castagnoli)
	r = io.TeeReader(r, sum)
	var h header
	if err := binary.Read(r, binary.LittleEndian, &h); err != nil {
		return err
	}
	switch {
	case h.Magic != magic:
		return fmt.Errorf("the input starts with %q, not %q", h.Magic[:], magic[:])
	case h.Version != version:
		return fmt.Errorf("the file has version %d, and this build reads version %d", h.Version, version)
	}
	state, err := take(r, h.StateSize)
	if err != nil {
		return err
	}
	if err := verify(r, sum); err != nil {
		return err
	}
	if err := load(state.Bytes(), r); err != nil {
		return err
	}
	return verify(r, sum)
}

// ReadData fills the slabs that allocate returns, which have size bytes in all.
//
// It calls allocate only after an eighth of the bytes have arrived. A short input
// that claims a terabyte therefore costs little, and a true one is not held twice.
func ReadData(r io.Reader, size uint64, allocate func() ([]*slab.Slab, error)) error {
	start, err := take(r, size/8)
	if err != nil {
		return err
	}
	slabs, err := allocate()
	if err != nil {
		return err
	}
	r = io.MultiReader(start, r)
	for _, s := range slabs {
		if _, err := io.ReadFull(r, s.Bytes); err != nil {
			return unexpected(err)
		}
	}
	return nil
}

// take reads size bytes into a buffer that grows as they come.
func take(r io.Reader, size uint64) (*bytes.Buffer, error) {
	buffer := new(bytes.Buffer)
	_, err := io.CopyN(buffer, r, int64(min(size, math.MaxInt64)))
	return buffer, unexpected(err)
}

// verify reads a checksum, and compares it with that of the bytes before it.
func verify(r io.Reader, sum hash.Hash32) error {
	want := sum.Sum32()
	var stored uint32
	if err := binary.Read(r, binary.LittleEndian, &stored); err != nil {
		return unexpected(err)
	}
	if stored != want {
		return ErrDamaged
	}
	return nil
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
