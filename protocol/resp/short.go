package resp

import (
	"encoding/binary"
	"math"
	"unsafe"
)

const crlf = '\r' | '\n'<<8

// shortBulks fills args with whole, well-formed arguments of under 100 bytes
// from data[at:], and returns how many it took and where they end. Nearly all
// arguments are such; the first that is not is left to the general code.
func shortBulks(data []byte, at int, args [][]byte) (taken, end int) {
	// Where the next argument starts depends on this one's length. Comparing the
	// header with the last lets the processor guess that and run ahead.
	var known, mask uint64 = 1, 0
	var skip, length int
	for i := range args {
		if at+8 > len(data) {
			return i, at
		}
		if word := binary.LittleEndian.Uint64(uncheckedPart(data, at, 8)); word&mask != known {
			tens, units := byte(word>>8)-'0', byte(word>>16)-'0'
			switch {
			case byte(word) != '$' || tens > 9:
				return i, at
			case uint16(word>>16) == crlf:
				skip, length, mask = 4, int(tens), 1<<32-1
			case units <= 9 && uint16(word>>24) == crlf:
				skip, length, mask = 5, int(tens*10+units), 1<<40-1
			default:
				return i, at
			}
			known = word & mask
		}
		from := at + skip
		to := from + length
		if to+2 > len(data) || binary.LittleEndian.Uint16(uncheckedPart(data, to, 2)) != crlf {
			return i, at
		}
		args[i], at = uncheckedPart(data, from, length), to+2
	}
	return len(args), at
}

// uncheckedPart is data[from : from+size : from+size], for a caller that has checked the
// bounds. From must be less than len(data), even if size is 0.
func uncheckedPart(data []byte, from, size int) []byte {
	return (*[math.MaxInt32]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(data)), from))[:size:size]
}
