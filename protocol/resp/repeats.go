package resp

import (
	"bytes"
	"encoding/binary"
)

// Repeats takes the whole requests that differ from the one that Next has just
// returned only in their last argument, and returns those arguments. Comparing
// the rest is several times faster than parsing it. Any error is left to Next.
func (r *Reader) Repeats() [][]byte {
	first := len(r.args)
	if r.inlined {
		return nil
	}
	size := r.start - r.last
	head := r.buf[r.last : r.start-len(r.args[first-1])-len("\r\n")] // up to the last argument's bytes
	for {
		rest := r.buf[r.start:]
		if len(rest) >= size && bytes.HasPrefix(rest, head) && binary.LittleEndian.Uint16(rest[size-2:]) == crlf {
			r.args, r.start = append(r.args, rest[len(head):size-2:size-2]), r.start+size
			continue
		}
		sizeless := head[:bytes.LastIndexByte(head, '$')]
		if !bytes.HasPrefix(rest, sizeless) {
			return r.args[first:]
		}
		end, _ := r.bulk(rest, len(sizeless))
		if end == 0 {
			return r.args[first:]
		}
		r.start += end
	}
}
