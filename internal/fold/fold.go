// Package fold gives one key to all the spellings that a database may take for one value.
//
// If a supported collation or UUID type finds a stored value by some text, then either the
// two have the same key, or that text [MatchesAnything]. Different values may share a key.
//
// The key is made in three steps:
//
//  1. Each character is replaced as table.txt says. That removes case, accents, width, the
//     difference between the kanas, and ignorable characters. Bytes that are not UTF-8 stay.
//  2. "ss" becomes "s" and "ae" becomes "a", and trailing spaces go.
//  3. What may be a UUID loses its hyphens and braces.
//
// One key serves every collation, so it joins whatever any of them joins. "ß" is "ss" in
// one and "s" in another. "æ" is "ae" in one, and in latin1_swedish_ci it is "ä", which
// elsewhere is "a". Likewise "ü" is both "u" and "y", so those two letters fold alike.
//
// Filters store the hashes of keys, so keys are part of the stored format and must never
// change. That is why this package uses no Unicode tables but its own.
package fold

import (
	"bytes"
	_ "embed" // for the table
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// table has a line for each character that changes: its code point, and those that
// replace it, in hexadecimal. derive.py says where it came from.
//
//go:embed table.txt
var table string

// replacements reads the table when the first item that is not ASCII needs it.
var replacements = sync.OnceValue(func() map[rune]string {
	all := map[rune]string{}
	for line := range strings.Lines(table) {
		var runes []rune
		for field := range strings.FieldsSeq(line) {
			code, _ := strconv.ParseInt(field, 16, 32) // a test pins the table
			runes = append(runes, rune(code))
		}
		all[runes[0]] = string(runes[1:])
	}
	return all
})

// ascii is the start of the table, with 0 for a character that is dropped.
const ascii = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\t\n\v\f\r\x00\x00" +
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" +
	" !\"#$%&'()*+,-./0123456789:;<=>?" +
	"@abcdefghijklmnopqrstuvwxuzaao^_" +
	"`abcdefghijklmnopqrstuvwxuz{|}~\x00"

// Append appends an item's key to dst.
func Append(dst, item []byte) []byte {
	dst, _ = appendKey(dst, item)
	return dst
}

// appendKey also reports whether the item is of the usual kind, which is all ASCII.
func appendKey(dst, item []byte) (_ []byte, usual bool) {
	start := len(dst)
	dst = slices.Grow(dst, len(item))[:start+len(item)]
	usual = replaceEach(dst[start:], item)
	if !usual {
		dst = appendReplaced(dst[:start], item)
	}
	for len(dst) > start && dst[len(dst)-1] == ' ' {
		dst = dst[:len(dst)-1]
	}
	if key := dst[start:]; mayBeUUID(key) {
		dst = appendDigits(dst[:start], key)
	}
	return dst, usual
}

// replaceEach replaces the characters of the usual item, in which each byte becomes one byte. It reports whether this is one.
func replaceEach(key, item []byte) bool {
	var last byte
	key = key[:len(item)]
	for i, c := range item {
		if c >= utf8.RuneSelf {
			return false
		}
		c = ascii[c]
		if c == 0 || absorbs(last, c) {
			return false
		}
		key[i], last = c, c
	}
	return true
}

// appendReplaced does the same for any item.
func appendReplaced(dst, item []byte) []byte {
	var last byte
	for i := 0; i < len(item); i++ {
		if c := item[i]; c < utf8.RuneSelf {
			c = ascii[c]
			if c != 0 && !absorbs(last, c) {
				dst, last = append(dst, c), c
			}
			continue
		}
		r, size := utf8.DecodeRune(item[i:])
		replacement, changes := replacements()[r]
		if !changes {
			dst, last = append(dst, item[i:i+size]...), 0
		}
		for _, c := range []byte(replacement) {
			if !absorbs(last, c) {
				dst, last = append(dst, c), c
			}
		}
		i += size - 1
	}
	return dst
}

// absorbs reports whether next is dropped when it follows last.
func absorbs(last, next byte) bool {
	pair := uint16(last)<<8 | uint16(next)
	return pair == 's'<<8|'s' || pair == 'a'<<8|'e'
}

const uuidDigits = 32

// hexadecimal is 1 for a digit, 2 for a UUID's punctuation, and otherwise 0.
var hexadecimal = [256]uint8{
	'0': 1, '1': 1, '2': 1, '3': 1, '4': 1, '5': 1, '6': 1, '7': 1, '8': 1, '9': 1,
	'a': 1, 'b': 1, 'c': 1, 'd': 1, 'e': 1, 'f': 1, '-': 2, '{': 2, '}': 2,
}

// mayBeUUID allows for fewer digits if there is an "a", which may have absorbed the others.
func mayBeUUID(key []byte) bool {
	digits := 0
	for _, c := range key {
		if hexadecimal[c] == 0 {
			return false
		}
		digits += int(hexadecimal[c] & 1)
	}
	return digits == uuidDigits || digits < uuidDigits && bytes.IndexByte(key, 'a') >= 0
}

// appendDigits may overwrite key as it goes.
func appendDigits(dst, key []byte) []byte {
	var last byte
	for _, c := range key {
		if hexadecimal[c] == 1 && !absorbs(last, c) {
			dst, last = append(dst, c), c
		}
	}
	return dst
}

// MatchesAnything reports whether a lookup of the item must answer "maybe" whatever its key.
//
// MySQL's older collations take U+FFFD and all characters above U+FFFF for one and the same,
// where the newer take some of those for letters. A key that did both would join all letters.
func MatchesAnything(item []byte) bool {
	const firstLeadByte = 0xEF // of any such character
	for i, c := range item {
		if c >= firstLeadByte {
			if r, size := utf8.DecodeRune(item[i:]); size == 4 || size == 3 && r == utf8.RuneError {
				return true
			}
		}
	}
	return false
}

// Batch folds many items into memory that it reuses. Its zero value is ready.
type Batch struct {
	text []byte
	keys [][]byte

	matchingAnything []int
}

// Keys returns the items' keys, which are valid until the next call.
func (b *Batch) Keys(items [][]byte) [][]byte {
	text, keys := b.text[:0], b.keys[:0]
	b.matchingAnything = b.matchingAnything[:0]
	for i, item := range items {
		start := len(text)
		var usual bool
		text, usual = appendKey(text, item)
		keys = append(keys, text[start:])
		if !usual && MatchesAnything(item) {
			b.matchingAnything = append(b.matchingAnything, i)
		}
	}
	b.text, b.keys = text, keys
	return keys
}

// MatchingAnything lists the positions of the last call's items for which [MatchesAnything] is true.
func (b *Batch) MatchingAnything() []int { return b.matchingAnything }
