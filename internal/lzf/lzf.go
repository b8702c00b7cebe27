// Package lzf expands the LZF compression that Redis applies to the strings in a DUMP payload.
//
// The data is a run of these, where a copy repeats bytes that are already in the output:
//
//	000LLLLL, then L+1 bytes      a literal
//	LLLddddd dddddddd             a copy of L+2 bytes, from d+1 bytes back
//	111ddddd LLLLLLLL dddddddd    a copy of L+9 bytes
package lzf

import "errors"

// MaxRatio is the most that data can grow by, as three bytes stand for at most 264.
const MaxRatio = 88

// stepSize is how much output comes between two calls of step.
const stepSize = 16 << 10

// ErrMalformed means that the data is not LZF, or does not expand to the size expected.
var ErrMalformed = errors.New("malformed LZF data")

// Expand fills exactly dst from src. It calls step every few dozen microseconds.
func Expand(dst, src []byte, step func()) error {
	filled, nextStep := 0, stepSize
	for len(src) > 0 {
		length, distance, rest, ok := cutToken(src)
		if !ok || length > len(dst)-filled || distance > filled {
			return ErrMalformed
		}
		end := filled + length
		if distance == 0 {
			rest = rest[copy(dst[filled:end], rest):]
			filled = end
		}
		// A copy may overlap its own output. Each turn then doubles what the next can take.
		for from := filled - distance; filled < end; {
			filled += copy(dst[filled:end], dst[from:filled])
		}
		src = rest
		if filled >= nextStep {
			step()
			nextStep = filled + stepSize
		}
	}
	if filled != len(dst) {
		return ErrMalformed
	}
	return nil
}

// cutToken reads the start of src, which is not empty. A distance of 0 means a literal, whose bytes start rest.
func cutToken(src []byte) (length, distance int, rest []byte, ok bool) {
	const long = 7
	high, low, rest := int(src[0]>>5), int(src[0]&0x1f), src[1:]
	if high == 0 {
		return low + 1, 0, rest, low < len(rest)
	}
	if high == long && len(rest) > 0 {
		high, rest = high+int(rest[0]), rest[1:]
	}
	if len(rest) == 0 {
		return 0, 0, nil, false
	}
	return high + 2, low<<8 + int(rest[0]) + 1, rest[1:], true
}
