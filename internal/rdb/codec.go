package rdb

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/weir/weir/internal/lzf"
)

// Each field follows one of these.
const (
	opEnd    = 0
	opUint   = 2
	opDouble = 4
	opString = 5
)

// A number's first byte gives its form. Below first14Bits it is the number, and otherwise the number is big-endian.
const (
	first14Bits = 0x40
	first32Bits = 0x80
	first64Bits = 0x81
)

// A string is its length and its bytes, unless one of these stands in place of the length.
const (
	// A string that is a number in decimal is stored as one, little-endian.
	stringInt8  = 0xc0
	stringInt16 = 0xc1
	stringInt32 = 0xc2
	// The compressed length, the full length and the compressed bytes follow.
	stringLZF = 0xc3
)

// Codec moves each field that it is given into or out of a payload. One
// function describes a type's fields, and serves for both directions.
type Codec struct {
	buf      []byte
	parts    [][]byte // those that were encoded before buf
	decoding bool
	err      error
}

// Fail ends decoding with err, unless it has failed already. Later fields read as zero. It does nothing while encoding.
func (c *Codec) Fail(err error) {
	if c.decoding && c.err == nil {
		c.err, c.buf = err, nil
	}
}

// take returns nil if fewer bytes are left.
func (c *Codec) take(n uint64) []byte {
	if n > uint64(len(c.buf)) {
		c.Fail(ErrMalformed)
		return nil
	}
	taken := c.buf[:n:n]
	c.buf = c.buf[n:]
	return taken
}

// word takes up to eight bytes, and pads them with zeros.
func (c *Codec) word(size uint64) []byte {
	var word [8]byte
	copy(word[:], c.take(size))
	return word[:]
}

// skip takes the next byte if it is that one.
func (c *Codec) skip(next byte) bool {
	found := len(c.buf) > 0 && c.buf[0] == next
	if found {
		c.buf = c.buf[1:]
	}
	return found
}

func (c *Codec) opcode(op byte) {
	if !c.decoding {
		c.buf = append(c.buf, op)
	} else if !c.skip(op) {
		c.Fail(ErrMalformed)
	}
}

func (c *Codec) number(field *uint64) {
	switch n := *field; {
	case c.decoding:
		*field = c.takeNumber()
	case n < 1<<6:
		c.buf = append(c.buf, byte(n))
	case n < 1<<14:
		c.buf = binary.BigEndian.AppendUint16(c.buf, first14Bits<<8|uint16(n))
	case n < 1<<32:
		c.buf = binary.BigEndian.AppendUint32(append(c.buf, first32Bits), uint32(n))
	default:
		c.buf = binary.BigEndian.AppendUint64(append(c.buf, first64Bits), n)
	}
}

func (c *Codec) takeNumber() uint64 {
	switch first := uint64(c.word(1)[0]); {
	case first < first14Bits:
		return first
	case first < first32Bits:
		return (first-first14Bits)<<8 | uint64(c.word(1)[0])
	case first == first32Bits:
		return uint64(binary.BigEndian.Uint32(c.word(4)))
	case first == first64Bits:
		return binary.BigEndian.Uint64(c.word(8))
	}
	c.Fail(ErrMalformed)
	return 0
}

// Uint codes an unsigned integer, which must fit the field.
func Uint[T uint8 | uint16 | uint32 | uint64](c *Codec, field *T) {
	n := uint64(*field)
	c.opcode(opUint)
	c.number(&n)
	*field = T(n)
	if uint64(*field) != n {
		c.Fail(ErrMalformed)
	}
}

// Float codes a float64 exactly.
func (c *Codec) Float(field *float64) {
	c.opcode(opDouble)
	if c.decoding {
		*field = math.Float64frombits(binary.LittleEndian.Uint64(c.word(8)))
	} else {
		c.buf = binary.LittleEndian.AppendUint64(c.buf, math.Float64bits(*field))
	}
}

// String is a byte string, which may have arrived compressed. It is left so, as it may be 88 times as long in full.
type String struct {
	Bytes []byte
	// Compressed means that Bytes is LZF, which claims to expand to Size bytes.
	Compressed bool
	Size       uint64
}

// Plain returns the String that has those bytes.
func Plain(bytes []byte) String { return String{Bytes: bytes, Size: uint64(len(bytes))} }

// String codes a byte string without copying it. Only a plain one can be encoded.
func (c *Codec) String(field *String) {
	c.opcode(opString)
	if c.decoding {
		*field = c.takeString()
		return
	}
	c.number(&field.Size)
	c.parts, c.buf = append(c.parts, c.buf, field.Bytes), nil
}

func (c *Codec) takeString() String {
	decimal := func(n int64) String { return Plain(strconv.AppendInt(nil, n, 10)) }
	switch {
	case c.skip(stringInt8):
		return decimal(int64(int8(c.word(1)[0])))
	case c.skip(stringInt16):
		return decimal(int64(int16(binary.LittleEndian.Uint16(c.word(2)))))
	case c.skip(stringInt32):
		return decimal(int64(int32(binary.LittleEndian.Uint32(c.word(4)))))
	case c.skip(stringLZF):
		length, size := c.takeNumber(), c.takeNumber()
		if size/lzf.MaxRatio > length {
			c.Fail(ErrMalformed)
		}
		return String{Bytes: c.take(length), Compressed: true, Size: size}
	}
	return Plain(c.take(c.takeNumber()))
}

// Repeat calls element count times, or until decoding fails. So a false count costs nothing.
func (c *Codec) Repeat(count uint64, element func(i int)) {
	for i := 0; uint64(i) < count && c.err == nil; i++ {
		element(i)
	}
}
