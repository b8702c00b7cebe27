package resp

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"unsafe"

	"github.com/tidwall/redcon"
)

// Writer appends replies to Bytes. It adds RESP3's types to redcon's encoders,
// and writes each in its RESP2 form unless RESP3 is set.
type Writer struct {
	Bytes []byte
	RESP3 bool
}

// OK writes +OK.
func (w *Writer) OK() { w.Bytes = redcon.AppendOK(w.Bytes) }

// Simple writes a simple string, with spaces for any line ends.
func (w *Writer) Simple(text string) { w.Bytes = redcon.AppendString(w.Bytes, text) }

// Error writes an error, with spaces for any line ends.
func (w *Writer) Error(text string) { w.Bytes = redcon.AppendError(w.Bytes, text) }

// Int writes an integer.
func (w *Writer) Int(n int64) { w.Bytes = redcon.AppendInt(w.Bytes, n) }

// Bulk writes a byte string.
func (w *Writer) Bulk(data []byte) { w.Bytes = redcon.AppendBulk(w.Bytes, data) }

// BulkFrom writes a byte string of that size, which appendTo adds in place.
func (w *Writer) BulkFrom(size int, appendTo func(dst []byte) []byte) {
	start := len(w.Bytes)
	w.Array(size)
	w.Bytes[start] = '$'
	w.Bytes = append(appendTo(slices.Grow(w.Bytes, size+len("\r\n"))), "\r\n"...)
}

// String writes text as a byte string.
func (w *Writer) String(text string) { w.Bytes = redcon.AppendBulkString(w.Bytes, text) }

// Strings writes an array of byte strings.
func (w *Writer) Strings(texts ...string) {
	w.Array(len(texts))
	for _, text := range texts {
		w.String(text)
	}
}

// Array starts an array of n replies.
func (w *Writer) Array(n int) { w.Bytes = redcon.AppendArray(w.Bytes, n) }

// Map starts a map of n keys, each followed by its value.
func (w *Writer) Map(n int) { w.aggregate('%', n, 2*n) }

// Set starts a set of n replies.
func (w *Writer) Set(n int) { w.aggregate('~', n, n) }

// Push starts an out-of-band message of n parts.
func (w *Writer) Push(n int) { w.aggregate('>', n, n) }

func (w *Writer) aggregate(kind byte, n, flattened int) {
	if !w.RESP3 {
		w.Array(flattened)
		return
	}
	start := len(w.Bytes)
	w.Array(n)
	w.Bytes[start] = kind
}

// Null writes a missing value.
func (w *Writer) Null() { w.either("$-1\r\n", "_\r\n") }

// NullArray writes a missing array.
func (w *Writer) NullArray() { w.either("*-1\r\n", "_\r\n") }

func (w *Writer) either(resp2, resp3 string) {
	if w.RESP3 {
		resp2 = resp3
	}
	w.Bytes = append(w.Bytes, resp2...)
}

// Float writes a double.
func (w *Writer) Float(f float64) {
	if text := strconv.FormatFloat(f, 'g', -1, 64); w.RESP3 {
		w.Bytes = append(w.Bytes, ","+text+"\r\n"...)
	} else {
		w.String(text)
	}
}

// Text writes lines that are meant to be shown as they are.
func (w *Writer) Text(text string) {
	if !w.RESP3 {
		w.String(text)
		return
	}
	start := len(w.Bytes)
	w.String("txt:" + text)
	w.Bytes[start] = '='
}

// Bool writes a boolean.
func (w *Writer) Bool(value bool) { w.Bools([]bool{value}) }

// boolReplies has the replies to four booleans, in RESP2 and RESP3, by the number whose bits they are.
var boolReplies = func() (replies [2][16][16]byte) {
	for version, texts := range [][2]string{{":0\r\n", ":1\r\n"}, {"#f\r\n", "#t\r\n"}} {
		for bits := range 16 {
			for i := range 4 {
				copy(replies[version][bits][4*i:], texts[bits>>i&1])
			}
		}
	}
	return replies
}()

// Bools writes one reply for each value, and counts the true ones. A branch on
// each would be mispredicted for half of a filter's answers.
func (w *Writer) Bools(values []bool) (trues int) {
	replies := &boolReplies[0]
	if w.RESP3 {
		replies = &boolReplies[1]
	}
	start := len(w.Bytes)
	w.Bytes = slices.Grow(w.Bytes, 4*len(values))[:start+4*len(values)]
	in, out := asBytes(values), w.Bytes[start:]
	for ; len(in) >= 4 && len(out) >= 16; in, out = in[4:], out[16:] {
		// One product gathers the four bits in its top byte, and the other adds them up there.
		four := binary.LittleEndian.Uint32(in)
		*(*[16]byte)(out) = replies[four*0x01020408>>24&15]
		trues += int(four * 0x01010101 >> 24)
	}
	for i, value := range in {
		*(*[4]byte)(out[4*i:]) = [4]byte(replies[value&1][:4])
		trues += int(value)
	}
	return trues
}

// Digits writes one byte string with a 0 or a 1 for each value, and counts the true ones.
func (w *Writer) Digits(values []bool) (trues int) {
	w.Bulk(asBytes(values))
	digits := w.Bytes[len(w.Bytes)-len("\r\n")-len(values):][:len(values)]
	trues = bytes.Count(digits, []byte{1})
	for ; len(digits) >= 8; digits = digits[8:] {
		binary.LittleEndian.PutUint64(digits, binary.LittleEndian.Uint64(digits)+'0'*0x0101010101010101)
	}
	for i := range digits {
		digits[i] += '0'
	}
	return trues
}

// asBytes views booleans as the bytes 0 and 1 that they are stored as.
func asBytes(values []bool) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values))
}

// Field is one entry of a map.
type Field struct {
	Name string
	// Value is nil, a string, a bool, a float64, an integer, or a func() that writes it.
	Value any
}

// Fields writes a map whose keys are byte strings.
func (w *Writer) Fields(fields ...Field) {
	w.Map(len(fields))
	for _, field := range fields {
		w.String(field.Name)
		w.Value(field.Value)
	}
}

// Value writes a [Field]'s value.
func (w *Writer) Value(value any) {
	switch value := value.(type) {
	case nil:
		w.Null()
	case func():
		value()
	case string:
		w.String(value)
	case bool:
		w.Bool(value)
	case float64:
		w.Float(value)
	case int:
		w.Int(int64(value))
	case int64:
		w.Int(value)
	default:
		w.Bytes = redcon.AppendUint(w.Bytes, value.(uint64))
	}
}
