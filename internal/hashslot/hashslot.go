// Package hashslot maps keys to the 16,384 slots of Redis Cluster, as its specification defines them.
package hashslot

import (
	"strconv"
	"sync"
)

// Count is the number of slots.
const Count = 1 << 14

// Of returns a key's slot. If its first "{" is followed by some bytes and a "}", only those bytes count.
func Of[K string | []byte](key K) int {
	if open := index(key, '{'); open >= 0 {
		if size := index(key[open+1:], '}'); size > 0 {
			key = key[open+1 : open+1+size]
		}
	}
	var crc uint16
	for i := range len(key) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^key[i]]
	}
	return int(crc % Count)
}

func index[K string | []byte](key K, b byte) int {
	for i := range len(key) {
		if key[i] == b {
			return i
		}
	}
	return -1
}

// crcTable is for CRC-16/XMODEM.
var crcTable = func() (table [256]uint16) {
	const polynomial = 0x1021
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*polynomial
		}
		table[i] = crc
	}
	return table
}()

// Tag returns a text in braces that puts a name in the same slot as key, if no other "{" comes before it.
func Tag(key string) string { return "{" + tags()[Of(key)] + "}" }

var tags = sync.OnceValue(func() []string {
	tags := make([]string, Count)
	for n, missing := 0, Count; missing > 0; n++ {
		tag := strconv.Itoa(n)
		if slot := Of(tag); tags[slot] == "" {
			tags[slot] = tag
			missing--
		}
	}
	return tags
})
