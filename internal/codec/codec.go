// Package codec reads and writes weir's binary records. One function describes
// a record's fields, and serves for both directions, so the two cannot drift.
//
// Integers are unsigned varints of their two's complement, floats and words
// are eight little-endian bytes, and strings and lists follow their length.
//
// Fields are known by their position, so a released record never changes its
// layout. It grows by tagged sections: see [Codec.Section].
package codec

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync"
)

// ErrMalformed means that the bytes are not a whole record.
var ErrMalformed = errors.New("malformed record")

// Codec moves each field that it is given into or out of a buffer.
type Codec struct {
	buf      []byte
	decoding bool
	err      error
	// afterUnusedSection is one more than the offset at which a section was last left out.
	afterUnusedSection int
}

// codecs spares each record an allocation: what is passed to a function value cannot stay on the stack.
var codecs = sync.Pool{New: func() any { return new(Codec) }}

// run takes the codec through the fields, which must not keep it.
func (c *Codec) run(fields func(*Codec)) {
	borrowed := codecs.Get().(*Codec)
	*borrowed = *c
	fields(borrowed)
	*c, *borrowed = *borrowed, Codec{}
	codecs.Put(borrowed)
}

// Append encodes a record at the end of dst.
func Append(dst []byte, fields func(*Codec)) []byte {
	c := Codec{buf: dst}
	c.run(fields)
	return c.buf
}

// Decode fills a record from all of data. Byte fields point into data.
func Decode(data []byte, fields func(*Codec)) error {
	c := Codec{buf: data, decoding: true}
	c.run(fields)
	if len(c.buf) > 0 {
		c.failUnexpected()
	}
	return c.err
}

// Decoding reports whether fields are being filled rather than written.
func (c *Codec) Decoding() bool { return c.decoding }

// Fail ends decoding with err, unless it has failed already. Later fields read as
// zero. It does nothing while encoding, so a check needs no test of the direction.
func (c *Codec) Fail(err error) {
	if c.decoding && c.err == nil {
		c.err, c.buf = err, nil
	}
}

func (c *Codec) take(n uint64) []byte {
	if n > uint64(len(c.buf)) {
		c.Fail(ErrMalformed)
		return nil
	}
	taken := c.buf[:n:n]
	c.buf = c.buf[n:]
	return taken
}

// Int codes an integer of any width.
func Int[T ~int | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64](c *Codec, field *T) {
	if !c.decoding {
		c.buf = binary.AppendUvarint(c.buf, uint64(*field))
		return
	}
	value, size := binary.Uvarint(c.buf)
	if size <= 0 || uint64(T(value)) != value {
		c.failUnexpected()
		*field = 0
		return
	}
	*field, c.buf = T(value), c.buf[size:]
}

// Word codes 64 bits that a varint would only lengthen, such as a hash.
func (c *Codec) Word(field *uint64) {
	if !c.decoding {
		if c.afterUnusedSection == len(c.buf)+1 {
			panic("a section comes right before a word")
		}
		c.buf = binary.LittleEndian.AppendUint64(c.buf, *field)
		return
	}
	word := c.take(8)
	if word != nil {
		*field = binary.LittleEndian.Uint64(word)
	}
}

// Float codes a float64 exactly.
func (c *Codec) Float(field *float64) {
	bits := math.Float64bits(*field)
	c.Word(&bits)
	if c.decoding {
		*field = math.Float64frombits(bits)
	}
}

// Bool codes a flag.
func (c *Codec) Bool(field *bool) {
	var bit uint8
	if *field {
		bit = 1
	}
	Int(c, &bit)
	if c.decoding {
		*field = bit != 0
	}
}

// Bytes codes a byte string without copying it out of the record.
func (c *Codec) Bytes(field *[]byte) {
	size := uint64(len(*field))
	Int(c, &size)
	if c.decoding {
		*field = c.take(size)
	} else {
		c.buf = append(c.buf, *field...)
	}
}

// String codes a string.
func (c *Codec) String(field *string) {
	bytes := []byte(*field)
	c.Bytes(&bytes)
	if c.decoding {
		*field = string(bytes)
	}
}

// List codes a slice whose elements each take at least one byte.
func List[T any](c *Codec, field *[]T, element func(*T)) {
	count := uint64(len(*field))
	Int(c, &count)
	if c.decoding {
		if count > uint64(len(c.buf)) {
			c.Fail(ErrMalformed)
			count = 0
		}
		*field = make([]T, count)
	}
	for i := 0; i < len(*field) && c.err == nil; i++ {
		element(&(*field)[i])
	}
}

// Items codes a list of byte strings as List would, but writes them several times as fast.
func (c *Codec) Items(field *[][]byte) {
	if c.decoding {
		List(c, field, c.Bytes)
		return
	}
	buf := binary.AppendUvarint(c.buf, uint64(len(*field)))
	for _, item := range *field {
		if len(item) >= cap(buf)-len(buf) { // append grows a large buffer by a quarter, and leaves five times its size in garbage
			buf = slices.Grow(buf, len(buf)+len(item)+binary.MaxVarintLen64)
		}
		buf = append(binary.AppendUvarint(buf, uint64(len(item))), item...)
	}
	c.buf = buf
}

// Optional codes a pointer that may be nil.
func Optional[T any](c *Codec, field **T, fields func(*T, *Codec)) {
	present := *field != nil
	c.Bool(&present)
	if !present {
		return
	}
	if c.decoding {
		*field = new(T)
	}
	fields(*field, c)
}
