// Package filterfile is the format in which the bloom and cuckoo packages save a
// filter for their users. Numbers are little-endian, and checksums are CRC-32C.
//
//	magic (8 bytes) | version (1) | state's length (8) | folding (3)? | state | checksum (4) | data | checksum (4)
//
// The version is 2 if there is a [Folding], and otherwise 1.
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
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/slab"
)

const (
	plainVersion   = 1
	foldingVersion = 2
)

// Magic opens a file, and tells the kinds of filter apart.
type Magic = [8]byte

// The magics.
var (
	Bloom  = Magic([]byte("weir.bf\n"))
	Cuckoo = Magic([]byte("weir.cf\n"))
)

// Description is all of a file but its data.
type Description struct {
	Magic   Magic
	State   []byte
	Folding Folding
}

type header struct {
	Magic     Magic
	Version   uint8
	StateSize uint64
}

// ErrDamaged means that the bytes are not those that were written.
var ErrDamaged = errors.New("the checksum does not match")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Write saves a filter that does not fold, and returns the number of bytes written.
func Write(w io.Writer, magic Magic, state []byte, slabs []*slab.Slab) (int64, error) {
	file := NewWriter(w, Description{Magic: magic, State: state})
	for _, s := range slabs {
		file.Append(s.Bytes)
	}
	return file.Finish()
}

// Writer saves a filter whose data comes in pieces. After an error it writes nothing more.
type Writer struct {
	to      io.Writer
	sum     uint32
	written int64
	err     error
}

// NewWriter writes all that comes before the data.
func NewWriter(to io.Writer, d Description) *Writer {
	h := header{d.Magic, plainVersion, uint64(len(d.State))}
	if d.Folding.On {
		h.Version = foldingVersion
	}
	// Append fails only for a type without a fixed size.
	start, _ := binary.Append(nil, binary.LittleEndian, h)
	if d.Folding.On {
		start, _ = binary.Append(start, binary.LittleEndian, d.Folding)
	}
	w := &Writer{to: to}
	w.Append(append(start, d.State...))
	w.appendChecksum()
	return w
}

// Append writes the next bytes.
func (w *Writer) Append(data []byte) {
	if w.err == nil {
		var n int
		n, w.err = w.to.Write(data)
		w.written += int64(n)
		w.sum = crc32.Update(w.sum, castagnoli, data)
	}
}

func (w *Writer) appendChecksum() { w.Append(binary.LittleEndian.AppendUint32(nil, w.sum)) }

// Err is the first error so far.
func (w *Writer) Err() error { return w.err }

// Finish ends the file, and returns the number of bytes written and the first error.
func (w *Writer) Finish() (int64, error) {
	w.appendChecksum()
	return w.written, w.err
}

// Read loads a filter that does not fold. It passes the state to load, which must call [ReadData] on data.
//
// The error is [io.EOF] if r is empty, and wraps [io.ErrUnexpectedEOF] if r ends early.
func Read(r io.Reader, magic Magic, load func(state []byte, data io.Reader) error) error {
	return ReadAny(r, []Magic{magic}, func(d Description, data io.Reader) error {
		if d.Folding.On {
			return ErrFolded
		}
		return load(d.State, data)
	})
}

// ReadAny is [Read] for a file with any of the magics, whether it folds or not. Load must read all of the data.
func ReadAny(r io.Reader, magics []Magic, load func(d Description, data io.Reader) error) error {
	sum := crc32.New(castagnoli)
	r = io.TeeReader(r, sum)
	d, err := readDescription(r, magics)
	if err != nil {
		return err
	}
	if err := verify(r, sum); err != nil {
		return err
	}
	if err := load(d, r); err != nil {
		return err
	}
	return verify(r, sum)
}

func readDescription(r io.Reader, magics []Magic) (d Description, _ error) {
	var h header
	if err := binary.Read(r, binary.LittleEndian, &h); err != nil {
		return d, err
	}
	switch {
	case !slices.Contains(magics, h.Magic):
		return d, fmt.Errorf("the input starts with %q, not %s", h.Magic[:], either(magics))
	case h.Version == foldingVersion:
		if err := binary.Read(r, binary.LittleEndian, &d.Folding); err != nil {
			return d, unexpected(err)
		}
	case h.Version != plainVersion:
		return d, fmt.Errorf("the file has version %d, and this build reads up to version %d", h.Version, foldingVersion)
	}
	state, err := take(r, h.StateSize)
	d.Magic, d.State = h.Magic, state.Bytes()
	return d, err
}

func either(magics []Magic) string {
	quoted := make([]string, len(magics))
	for i, magic := range magics {
		quoted[i] = strconv.Quote(string(magic[:]))
	}
	return strings.Join(quoted, " or ")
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
