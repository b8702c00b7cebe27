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
	"github.com/weir/weir/persist/disk"
)

// A cleanStop records what a clean stop left behind. Pebble cannot tell a manifest or a
// log that lost its end from one that a crash cut short, and would open either
// as an older state, and then delete the tables of the newer.
//
// The file holds these fields, in package codec's encoding, and then their
// CRC-32C in four big-endian bytes.
type cleanStop struct {
	index uint64 // of the last entry
	files []fileSummary
}

type fileSummary struct {
	name string
	size int64
	sum  uint32 // CRC-32C, or 0 for a table, which has checksums of its own
}

func (s *cleanStop) code(c *codec.Codec) {
	codec.Int(c, &s.index)
	codec.List(c, &s.files, func(f *fileSummary) {
		c.String(&f.name)
		codec.Int(c, &f.size)
		codec.Int(c, &f.sum)
	})
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendSum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

func (d directory) writeCleanStop(index uint64) error {
	names, err := d.fs.List(d.path(pebbleDir))
	if err != nil {
		return err
	}
	slices.Sort(names)
	s := cleanStop{index, make([]fileSummary, len(names))}
	for i, name := range names {
		s.files[i], err = d.describe(name)
		if err != nil {
			return err
		}
	}
	// Pebble does not sync its deletions, and the record must hold after a power cut.
	if err := disk.SyncDir(d.fs, d.path(pebbleDir)); err != nil {
		return err
	}
	return d.write(cleanStopFile, appendSum(codec.Append(nil, s.code)))
}

// checkCleanStop compares Pebble's files with the record of a clean stop. It returns that, or nil if there is none.
func (d directory) checkCleanStop() (*cleanStop, error) {
	data, err := d.read(cleanStopFile)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	s, fields := new(cleanStop), slices.Clip(data[:max(0, len(data)-crc32.Size)])
	if !bytes.Equal(appendSum(fields), data) || codec.Decode(fields, s.code) != nil {
		return nil, damaged("%s fails its checksum", cleanStopFile)
	}
	for _, recorded := range s.files {
		err = errors.Join(err, d.compare(recorded))
	}
	return s, err
}

func (d directory) compare(recorded fileSummary) error {
	path := d.fs.PathJoin(pebbleDir, recorded.name)
	switch found, err := d.describe(recorded.name); {
	case errors.Is(err, os.ErrNotExist):
		return damaged("%s is missing", path)
	case err != nil:
		return err
	case found.size != recorded.size:
		return damaged("%s has %d bytes, but had %d when weir stopped", path, found.size, recorded.size)
	case found.sum != recorded.sum:
		return damaged("%s has changed since weir stopped", path)
	}
	return nil
}

func (d directory) describe(name string) (fileSummary, error) {
	file, err := d.fs.Open(d.path(pebbleDir, name))
	if err != nil {
		return fileSummary{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return fileSummary{}, err
	}
	sum := crc32.New(castagnoli)
	if !strings.HasSuffix(name, ".sst") {
		_, err = io.Copy(sum, file)
	}
	return fileSummary{name, info.Size(), sum.Sum32()}, err
}
