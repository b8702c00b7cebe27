package resp

import "encoding/binary"

// markBytesGo sets bit i of marks[n] to whether data[64n+i] is wanted.
func markBytesGo(marks []uint64, data []byte, wanted byte) {
	const (
		ones = 0x0101010101010101
		lows = 0x7f * ones
		// Multiplying by this brings the high bits of eight bytes together in the top byte.
		gather = 0x0002040810204081
	)
	for n := range marks {
		block := (*[markedBytes]byte)(data[n*markedBytes:])
		var word uint64
		for at := 0; at < markedBytes; at += 8 {
			x := binary.LittleEndian.Uint64(block[at:]) ^ uint64(wanted)*ones
			zeros := ^(x&lows + lows | x | lows)
			word |= zeros * gather >> 56 << at
		}
		marks[n] = word
	}
}
