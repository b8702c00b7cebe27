package codec

import (
	"bytes"
	"errors"
	"fmt"
)

// ErrNewer means that a record is sound as far as it could be read, but uses
// something that this build does not know.
var ErrNewer = errors.New("needs a newer weir")

// sectionMarker is a varint that overflows 64 bits, so no integer is ever
// written this way. A reader that knows no sections at all refuses it too.
const sectionMarker = "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x7f"

const maxTagSize = 32

// Section adds optional fields to a record whose layout is released. It reports
// whether they are present, and the caller then codes them:
//
//	if c.Section("window", s.Window != 0) {
//		codec.Int(c, &s.Window)
//	}
//
// An unused section takes no bytes, so the record stays as older builds know
// it. One that is used is written in place:
//
//	earlier fields | marker (10 bytes) | tag's length | tag | its fields | later fields
//
// A reader that does not expect the section finds the marker where it wants an
// integer or the record's end, and fails with [ErrNewer] and the tag. It never
// skips one, as a filter read without some of its settings could answer wrongly.
//
// Put a section after the fields of the type that it extends, and use its tag for
// no other type. Tags are short lower-case words, as users see them in errors.
// A section may not come right before a Word or a Float, whose bytes could be
// taken for the marker. Encoding panics if one does.
func (c *Codec) Section(tag string, used bool) bool {
	if c.decoding {
		next, rest, found := cutSection(c.buf)
		if !found || string(next) != tag {
			return false
		}
		c.buf = rest
		return true
	}
	if !used {
		c.afterUnusedSection = len(c.buf) + 1
		return false
	}
	c.buf = append(c.buf, sectionMarker...)
	c.String(&tag)
	return true
}

// cutSection splits data that starts with a section into its tag and what follows that.
func cutSection(data []byte) (tag, rest []byte, found bool) {
	rest, found = bytes.CutPrefix(data, []byte(sectionMarker))
	if !found || len(rest) == 0 {
		return nil, nil, false
	}
	size, rest := int(rest[0]), rest[1:]
	if size == 0 || size > min(maxTagSize, len(rest)) {
		return nil, nil, false
	}
	return rest[:size], rest[size:], true
}

// failUnexpected ends decoding at bytes that no field accounts for.
func (c *Codec) failUnexpected() {
	if tag, _, found := cutSection(c.buf); found {
		c.Fail(fmt.Errorf("section %q %w", tag, ErrNewer))
	} else {
		c.Fail(ErrMalformed)
	}
}

// FailUnknown ends decoding at a number that only a later build can have given
// a meaning, such as that of a mutation. What says what the number stands for.
func (c *Codec) FailUnknown(what string, number uint64) {
	c.Fail(fmt.Errorf("%s %d %w", what, number, ErrNewer))
}
