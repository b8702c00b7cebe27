package dump

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/codec"
)

// Each reply of a native filter's dump is one frame:
//
//	magic | version | kind | dump id | position | payload | folding? | CRC-32 of all before it
//
// Read as RedisBloom's header, the magic is an impossible number of layers.
const (
	frameMagic   = "weir filter dump"
	frameVersion = 1
)

var errDamagedFrame = errors.New("the chunk is damaged, or is not from a dump")

// Frame is one chunk of a native dump.
type Frame struct {
	Kind filter.Kind
	ID   uint64 // of the dump, and never 0
	// Position is 0 for the header, and otherwise one more than the payload's offset.
	Position uint64
	Payload  []byte
	Folding  filter.Folding // in the header
}

func (f *Frame) code(c *codec.Codec) {
	codec.Int(c, &f.Kind)
	c.Word(&f.ID)
	codec.Int(c, &f.Position)
	c.Bytes(&f.Payload)
	f.Folding.Code(c, "dump-folding")
}

// Encode returns the chunk.
func (f *Frame) Encode() []byte {
	const framing = 64
	data := append(make([]byte, 0, len(f.Payload)+framing), frameMagic...)
	data = codec.Append(append(data, frameVersion), f.code)
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// DecodeFrame returns a frame whose payload points into data.
func DecodeFrame(data []byte) (f Frame, _ error) {
	rest, marked := bytes.CutPrefix(data, []byte(frameMagic))
	if !marked || len(rest) <= crc32.Size {
		return f, errDamagedFrame
	}
	if rest[0] != frameVersion {
		return f, fmt.Errorf("the dump has format version %d, and this weir reads version %d", rest[0], frameVersion)
	}
	end := len(data) - crc32.Size
	if binary.LittleEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) ||
		codec.Decode(data[len(frameMagic)+1:end], f.code) != nil || f.ID == 0 || f.Kind > filter.Cuckoo {
		return f, errDamagedFrame
	}
	return f, nil
}

// Load returns the mutation that loads one chunk of a native dump. It points into data.
func Load(key filter.Key, kind filter.Kind, data []byte) (filter.Mutation, error) {
	switch part, err := DecodeFrame(data); {
	case err != nil:
		return nil, err
	case part.Kind != kind:
		return nil, fmt.Errorf("the chunk is from the dump of a %s filter", part.Kind)
	case part.Position == 0:
		return part.LoadHeader(key), nil
	default:
		return &filter.LoadChunk{Key: key, Kind: kind, Dump: part.ID, Offset: part.Position - 1, Bytes: part.Payload}, nil
	}
}

// LoadHeader returns the mutation that loads a dump's first frame.
func (f *Frame) LoadHeader(key filter.Key) *filter.LoadHeader {
	return &filter.LoadHeader{Key: key, Kind: f.Kind, Dump: f.ID, Header: f.Payload, Folding: f.Folding}
}
