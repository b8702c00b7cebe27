// Package rdb reads and writes the payloads of Redis's DUMP and RESTORE, for values of a module's type:
//
//	7 | the type's id | field ... | 0 | RDB version (2 bytes) | CRC-64 of all before it (8)
//
// The id holds a name of nine characters and a version of the type's encoding.
// The fields are the module's own affair: see [Codec].
package rdb

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc64"
	"slices"
)

const (
	moduleValue = 7
	// writtenVersion is Redis 5's. A module's value has not changed since, and Redis refuses only versions above its own.
	writtenVersion = 9
	// newestVersion is Redis 8.8's.
	newestVersion = 14

	versionSize     = 2
	typeVersionBits = 10
	// stepSize is how much is copied between two calls of step.
	stepSize = 256 << 10
)

var (
	// ErrChecksum means that a payload is damaged, or is from a newer Redis.
	ErrChecksum = errors.New("the payload's version or checksum is wrong")
	// ErrMalformed means that a payload's checksum is right, but its bytes are not the fields of its type.
	ErrMalformed = errors.New("malformed payload")
)

// Type is a module's type.
type Type struct {
	// Name is what TYPE answers. It has nine letters, digits, hyphens or underscores.
	Name    string
	Version int
}

// An id is the name, read as base64, above the version.
func (t Type) id() uint64 {
	name, _ := base64.RawURLEncoding.DecodeString(t.Name + "AA") // the names are constants
	return binary.BigEndian.Uint64(name) | uint64(t.Version)
}

func typeWithID(id uint64) Type {
	const nameSize = 9
	name := base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint64(nil, id))
	return Type{name[:nameSize], int(id % (1 << typeVersionBits))}
}

// TypeError means that a payload holds a type, named here, that the reader does not take.
type TypeError string

func (e TypeError) Error() string { return "the payload holds a value of type " + string(e) }

// builtInTypes has the first bytes of the payloads of Redis's own types, most of which have several encodings.
var builtInTypes = map[string][]byte{
	"string": {0},
	"list":   {1, 10, 14, 18},
	"set":    {2, 11, 20},
	"zset":   {3, 5, 12, 17},
	"hash":   {4, 9, 13, 16, 22, 23, 24, 25},
	"stream": {15, 19, 21, 26, 27},
}

func builtInType(number byte) TypeError {
	for name, numbers := range builtInTypes {
		if slices.Contains(numbers, number) {
			return TypeError(name)
		}
	}
	return TypeError(fmt.Sprint("number ", number))
}

// jones is the polynomial of Redis's checksum.
var jones = crc64.MakeTable(0x95ac9329ac4bc9b5)

// updateChecksum undoes the inversions that package crc64 makes, and Redis does not.
func updateChecksum(sum uint64, data []byte) uint64 { return ^crc64.Update(^sum, jones, data) }

// Decode checks a payload, and passes its type to fields, which reads all of them or
// calls [Codec.Fail]. Strings point into the payload. Redis's own types give a [TypeError].
func Decode(payload []byte, fields func(Type, *Codec)) error {
	end := len(payload) - crc64.Size
	if end <= versionSize || binary.LittleEndian.Uint64(payload[end:]) != updateChecksum(0, payload[:end]) {
		return ErrChecksum
	}
	if payload[0] != moduleValue {
		return builtInType(payload[0])
	}
	c := Codec{buf: payload[1 : end-versionSize], decoding: true}
	var id uint64
	c.number(&id)
	fields(typeWithID(id), &c)
	c.opcode(opEnd)
	if len(c.buf) > 0 {
		c.Fail(ErrMalformed)
	}
	_, foreign := errors.AsType[TypeError](c.err) // which says more than the version does
	if !foreign && binary.LittleEndian.Uint16(payload[end-versionSize:]) > newestVersion {
		return ErrChecksum
	}
	return c.err
}

// Payload is one that is yet to be written out. It points to the strings that it was given.
type Payload struct{ parts [][]byte }

// Encode returns the payload of a value of that type.
func Encode(t Type, fields func(*Codec)) Payload {
	c, id := Codec{buf: []byte{moduleValue}}, t.id()
	c.number(&id)
	fields(&c)
	c.opcode(opEnd)
	return Payload{append(c.parts, binary.LittleEndian.AppendUint16(c.buf, writtenVersion))}
}

// Size is the number of bytes that Append adds.
func (p Payload) Size() int {
	size := crc64.Size
	for _, part := range p.parts {
		size += len(part)
	}
	return size
}

// Append appends the payload to dst. It calls step after each fraction of a millisecond's work.
func (p Payload) Append(dst []byte, step func()) []byte {
	var sum uint64
	for _, part := range p.parts {
		for piece := range slices.Chunk(part, stepSize) {
			dst, sum = append(dst, piece...), updateChecksum(sum, piece)
			step()
		}
	}
	return binary.LittleEndian.AppendUint64(dst, sum)
}
