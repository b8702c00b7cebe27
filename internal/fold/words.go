package fold

import "encoding/binary"

// The functions here work on eight ASCII characters at once. None of their sums carries from
// one byte to the next. A test sets the high bit of each byte that passes it, and no other bit.
const (
	wordSize = 8
	lowBits  = 0x0101010101010101
	highBits = 0x80 * lowBits
)

func atLeast(word uint64, c byte) uint64 { return (word + uint64(0x80-c)*lowBits) & highBits }

func within(word uint64, first, last byte) uint64 {
	return atLeast(word, first) &^ atLeast(word, last+1)
}

// replaceWords is replaceEach for an item of at least one word. It also gives up at any character
// that is not printable, and at the three that become letters.
func replaceWords(key, item []byte) bool {
	var afterS, afterA uint64 // as tests of the byte before each
	for at := 0; at < len(item); at += wordSize {
		if at > len(item)-wordSize { // The last word overlaps the one before.
			at, afterS, afterA = len(item)-wordSize, 0, 0
		}
		word := binary.LittleEndian.Uint64(item[at:])
		unusual := word&highBits | (within(word, ' ', '~') ^ highBits) | within(word, '[', ']')
		word += within(word, 'A', 'Z') >> 7 * ('a' - 'A')
		word -= within(word, 'y', 'y') >> 7 * ('y' - 'u')
		s, a, e := within(word, 's', 's'), within(word, 'a', 'a'), within(word, 'e', 'e')
		if unusual|s&(s<<8|afterS)|e&(a<<8|afterA) != 0 {
			return false
		}
		afterS, afterA = s>>56, a>>56
		binary.LittleEndian.PutUint64(key[at:], word)
	}
	return true
}
