package resp

import "encoding/binary"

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
		if word := binary.LittleEndian.Uint64(data[at:]); word&mask != known {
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
		if to+2 > len(data) || binary.LittleEndian.Uint16(data[to:]) != crlf {
			return i, at
		}
		args[i], at = data[from:to:to], to+2
	}
	return len(args), at
}
