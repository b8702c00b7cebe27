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

type frame struct {
	kind filter.Kind
	id   uint64 // never 0
	// position is 0 for the header, and otherwise one more than the payload's offset.
	position uint64
	payload  []byte
	folding  filter.Folding // in the header
}

func (f *frame) code(c *codec.Codec) {
	codec.Int(c, &f.kind)
	c.Word(&f.id)
	codec.Int(c, &f.position)
	c.Bytes(&f.payload)
	f.folding.Code(c, "dump-folding")
}

func (f *frame) encode() []byte {
	const framing = 64
	data := append(make([]byte, 0, len(f.payload)+framing), frameMagic...)
	data = codec.Append(append(data, frameVersion), f.code)
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// decodeFrame returns a frame whose payload points into data.
func decodeFrame(data []byte) (f frame, _ error) {
	rest, marked := bytes.CutPrefix(data, []byte(frameMagic))
	if !marked || len(rest) <= crc32.Size {
		return f, errDamagedFrame
	}
	if rest[0] != frameVersion {
		return f, fmt.Errorf("the dump has format version %d, and this weir reads version %d", rest[0], frameVersion)
	}
	end := len(data) - crc32.Size
	if binary.LittleEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) ||
		codec.Decode(data[len(frameMagic)+1:end], f.code) != nil || f.id == 0 || f.kind > filter.Cuckoo {
		return f, errDamagedFrame
	}
	return f, nil
}

// Load returns the mutation that loads one chunk of a native dump. It points into data.
func Load(key filter.Key, kind filter.Kind, data []byte) (filter.Mutation, error) {
	switch part, err := decodeFrame(data); {
	case err != nil:
		return nil, err
	case part.kind != kind:
		return nil, fmt.Errorf("the chunk is from the dump of a %s filter", part.kind)
	case part.position == 0:
		return &filter.LoadHeader{Key: key, Kind: kind, Dump: part.id, Header: part.payload, Folding: part.folding}, nil
	default:
		return &filter.LoadChunk{Key: key, Kind: kind, Dump: part.id, Offset: part.position - 1, Bytes: part.payload}, nil
	}
}
