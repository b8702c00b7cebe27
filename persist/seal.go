package persist

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/weir/weir/internal/codec"
)

// A seal says what a clean stop left behind. Pebble cannot tell a manifest or a
// log that lost its end from one that a crash cut short, and would open either
// as an older state, and then delete the tables of the newer.
//
// The file holds these fields, in package codec's encoding, and then their
// CRC-32C in four big-endian bytes.
type seal struct {
	index uint64 // of the last entry
	files []sealedFile
}

type sealedFile struct {
	name string
	size int64
	sum  uint32 // CRC-32C, or 0 for a table, which has checksums of its own
}

func (s *seal) code(c *codec.Codec) {
	codec.Int(c, &s.index)
	codec.List(c, &s.files, func(f *sealedFile) {
		c.String(&f.name)
		codec.Int(c, &f.size)
		codec.Int(c, &f.sum)
	})
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendSum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

func (d directory) writeSeal(index uint64) error {
	names, err := d.fs.List(d.path(pebbleDir))
	if err != nil {
		return err
	}
	slices.Sort(names)
	s := seal{index, make([]sealedFile, len(names))}
	for i, name := range names {
		if s.files[i], err = d.describe(name); err != nil {
			return err
		}
	}
	// Pebble does not sync its deletions, and the seal must hold after a power cut.
	if err := syncDir(d.fs, d.path(pebbleDir)); err != nil {
		return err
	}
	return d.write(sealFile, appendSum(codec.Append(nil, s.code)))
}

// checkSeal compares Pebble's files with the seal, and returns that, or nil if there is none.
func (d directory) checkSeal() (*seal, error) {
	data, err := d.read(sealFile)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	s, fields := new(seal), slices.Clip(data[:max(0, len(data)-crc32.Size)])
	if !bytes.Equal(appendSum(fields), data) || codec.Decode(fields, s.code) != nil {
		return nil, damaged("%s fails its checksum", sealFile)
	}
	for _, sealed := range s.files {
		err = errors.Join(err, d.compare(sealed))
	}
	return s, err
}

func (d directory) compare(sealed sealedFile) error {
	path := d.fs.PathJoin(pebbleDir, sealed.name)
	switch found, err := d.describe(sealed.name); {
	case errors.Is(err, os.ErrNotExist):
		return damaged("%s is missing", path)
	case err != nil:
		return err
	case found.size != sealed.size:
		return damaged("%s has %d bytes, but had %d when weir stopped", path, found.size, sealed.size)
	case found.sum != sealed.sum:
		return damaged("%s has changed since weir stopped", path)
	}
	return nil
}

func (d directory) describe(name string) (sealedFile, error) {
	file, err := d.fs.Open(d.path(pebbleDir, name))
	if err != nil {
		return sealedFile{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return sealedFile{}, err
	}
	sum := crc32.New(castagnoli)
	if !strings.HasSuffix(name, ".sst") {
		_, err = io.Copy(sum, file)
	}
	return sealedFile{name, info.Size(), sum.Sum32()}, err
}
