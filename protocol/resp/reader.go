// Package resp frames the Redis protocol. It deals in bytes, and knows no commands.
package resp

import (
	"bytes"
	"io"
	"slices"
	"unsafe"
)

// Limits bound one request.
type Limits struct {
	Args       int // the command's name included
	ArgSize    int
	Size       int
	InlineSize int
}

// ProtocolError is input that cannot be framed. Nothing after it can be either.
type ProtocolError string

func (e ProtocolError) Error() string { return "Protocol error: " + string(e) }

const (
	firstBufferSize = 2 << 10
	// One read takes no more than this, which bounds a batch. The buffer doubles
	// up to it while reads fill it, and beyond only for one large request.
	batchBufferSize = 128 << 10
	maxHeaderSize   = len("$-9223372036854775808\r\n")
)

// Reader splits a stream into requests. Its memory grows with the bytes that
// arrive, never with a length that they claim, and it reads no byte more than twice.
type Reader struct {
	Limits Limits

	buf     []byte
	start   int // of the first request not yet returned
	last    int // the start of the one that Next last returned
	args    [][]byte
	inlined bool // that one was inline, and its bytes have been rewritten

	// A request that came in part was checked up to start+checked, with this many arguments to go.
	checked, remaining int
}

// Fill reads once from src. It invalidates the requests returned so far.
func (r *Reader) Fill(src io.Reader) error {
	r.makeRoom()
	n, err := src.Read(r.buf[len(r.buf):min(cap(r.buf), len(r.buf)+batchBufferSize)])
	r.buf = r.buf[:len(r.buf)+n]
	if n > 0 {
		return nil
	}
	return err
}

func (r *Reader) makeRoom() {
	size := cap(r.buf)
	if full := len(r.buf) == size; full && (size < batchBufferSize || len(r.buf)-r.start > size/2) {
		size = max(2*size, firstBufferSize)
	}
	r.resize(size)
}

// resize moves what is not yet returned to the start of a buffer of that size.
func (r *Reader) resize(size int) {
	if rest := r.buf[r.start:]; size != cap(r.buf) {
		r.buf, r.args = append(make([]byte, 0, size), rest...), nil
	} else if r.start > 0 {
		r.buf = append(r.buf[:0], rest...)
	}
	r.start, r.args = 0, r.args[:0]
}

// Trim gives back the memory that a request in progress does not need. It
// invalidates the requests returned so far.
func (r *Reader) Trim() {
	r.resize(min(cap(r.buf), 2*r.Unread()))
	r.args = nil
}

// Unread is the bytes received and not yet returned.
func (r *Reader) Unread() int { return len(r.buf) - r.start }

// Held is the bytes of memory in use.
func (r *Reader) Held() int { return cap(r.buf) + cap(r.args)*int(unsafe.Sizeof(r.buf)) }

// Next returns the next whole request, or nil if more must be read first.
// Requests lie one after another in an array, so appending to one overwrites the next.
func (r *Reader) Next() ([][]byte, error) {
	for r.start < len(r.buf) {
		first, next := len(r.args), r.array
		r.inlined = r.buf[r.start] != '*'
		if r.inlined {
			next = r.inline
		}
		size, err := next(r.buf[r.start:])
		if size == 0 {
			r.args = r.args[:first]
			return nil, err
		}
		r.last, r.start = r.start, r.start+size
		if len(r.args) > first {
			return r.args[first:], nil
		}
	}
	return nil, nil
}

// array returns the size of the request that starts data, or 0 if it is not whole.
func (r *Reader) array(data []byte) (int, error) {
	if r.checked > 0 {
		// The buffer may have moved, so first see whether the rest has come, then start over.
		first := len(r.args)
		if size, err := r.bulks(data, r.checked, r.remaining); size == 0 {
			return 0, err
		}
		r.args, r.checked = r.args[:first], 0
	}
	count, size, ok := header(data)
	switch {
	case !ok:
		return 0, ProtocolError("invalid multibulk length")
	case count > r.Limits.Args:
		return 0, ProtocolError("invalid multibulk length: too many arguments")
	case size == 0 || count <= 0:
		return size, nil
	}
	return r.bulks(data, size, count)
}

func (r *Reader) bulks(data []byte, at, count int) (int, error) {
	const leastBulkSize = len("$0\r\n\r\n")
	r.args = slices.Grow(r.args, min(count, (len(data)-at)/leastBulkSize))
	for count > 0 {
		args := r.args[len(r.args):min(cap(r.args), len(r.args)+count)]
		taken, end := shortBulks(data, at, args)
		r.args, at, count = r.args[:len(r.args)+taken], end, count-taken
		if count == 0 {
			break
		}
		end, err := r.bulk(data, at)
		if end == 0 {
			r.checked, r.remaining = at, count
			return 0, err
		}
		at, count = end, count-1
	}
	if at > r.Limits.Size {
		return 0, errTooLarge
	}
	return at, nil
}

const errTooLarge = ProtocolError("too big request")

// bulk takes one argument of any kind, and returns its end, or 0 if it is not whole.
func (r *Reader) bulk(data []byte, at int) (int, error) {
	if at == len(data) {
		return 0, nil
	}
	if data[at] != '$' {
		return 0, ProtocolError("expected '$', got '" + string(rune(data[at])) + "'")
	}
	length, size, ok := header(data[at:])
	from := at + size
	switch {
	case !ok || length < 0:
		return 0, ProtocolError("invalid bulk length")
	case length > r.Limits.ArgSize:
		return 0, ProtocolError("invalid bulk length: argument too long")
	case from+length+2 > r.Limits.Size:
		return 0, errTooLarge
	case size == 0 || from+length+2 > len(data):
		return 0, nil
	case string(data[from+length:from+length+2]) != "\r\n":
		return 0, ProtocolError("an argument is longer than its stated length")
	}
	r.args = append(r.args, data[from:from+length:from+length])
	return from + length + 2, nil
}

// header reads a type byte, a number and CRLF. Size is 0 if they are not all there yet.
func header(data []byte) (number, size int, ok bool) {
	if len(data) >= 4 && data[1]-'0' <= 9 && string(data[2:4]) == "\r\n" {
		return int(data[1] - '0'), 4, true
	}
	end := bytes.IndexByte(data[:min(len(data), maxHeaderSize)], '\n')
	if end < 0 {
		return 0, 0, len(data) < maxHeaderSize
	}
	digits, ok := bytes.CutSuffix(data[1:end], []byte("\r"))
	digits, negative := bytes.CutPrefix(digits, []byte("-"))
	for _, digit := range digits {
		number, ok = number*10+int(digit-'0'), ok && digit-'0' <= 9
	}
	if negative {
		number = -number
	}
	return number, end + 1, ok && len(digits) > 0 && len(digits) <= 18
}
