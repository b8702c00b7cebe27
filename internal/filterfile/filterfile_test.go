package filterfile

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/slab"
)

var testMagic = Magic([]byte("testfile"))

// saved has the state "ab", and five bytes of data in two slabs.
func saved(t *testing.T) []byte {
	var file bytes.Buffer
	written, err := Write(&file, testMagic, []byte("ab"), []*slab.Slab{{Bytes: []byte("cde")}, {Bytes: []byte("fg")}})
	require.NoError(t, err)
	require.EqualValues(t, file.Len(), written)
	return file.Bytes()
}

// load returns the state and the data of such a file, joined.
func load(r io.Reader) (contents string, err error) {
	err = Read(r, testMagic, func(state []byte, data io.Reader) error {
		only := &slab.Slab{Bytes: make([]byte, 5)}
		err := ReadData(data, 5, func() ([]*slab.Slab, error) { return []*slab.Slab{only}, nil })
		contents = string(state) + string(only.Bytes)
		return err
	})
	return contents, err
}

func TestFilesFollowEachOtherInAStream(t *testing.T) {
	stream := iotest.OneByteReader(bytes.NewReader(slices.Repeat(saved(t), 2)))
	for range 2 {
		contents, err := load(stream)
		require.NoError(t, err)
		require.Equal(t, "abcdefg", contents)
	}
	_, err := load(stream)
	require.Equal(t, io.EOF, err)
}

func TestEveryCutAndEveryFlippedBitIsRefused(t *testing.T) {
	file := saved(t)
	for length := 1; length < len(file); length++ {
		_, err := load(bytes.NewReader(file[:length]))
		require.ErrorIs(t, err, io.ErrUnexpectedEOF, "%d bytes", length)
	}
	for bit := range 8 * len(file) {
		damaged := slices.Clone(file)
		damaged[bit/8] ^= 1 << (bit % 8)
		_, err := load(bytes.NewReader(damaged))
		require.Error(t, err, hex.EncodeToString(damaged))
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	for at, cause := range map[int]string{0: "starts with", 8: "version 3", 17: "checksum", 24: "checksum"} {
		file := saved(t)
		file[at] += 2
		_, err := load(bytes.NewReader(file))
		require.ErrorContains(t, err, cause)
	}
}

func TestNoLengthIsBelieved(t *testing.T) {
	file := saved(t)
	binary.LittleEndian.PutUint64(file[9:], 1<<64-1)
	_, err := load(bytes.NewReader(file))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)

	err = ReadData(strings.NewReader("little"), 1<<40, func() ([]*slab.Slab, error) { return nil, errors.New("allocated") })
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestAWritersErrorIsReturned(t *testing.T) {
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	written, err := Write(writer, testMagic, nil, nil)
	require.ErrorIs(t, err, io.ErrClosedPipe)
	require.Zero(t, written)
}
