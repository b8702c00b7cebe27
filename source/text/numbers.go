package text

import (
	"bytes"
)

// addWholeNumber adds 1234 for a key that shows it as 1234.0, 1,234 or 1.234,00.
func (k *keyAdder) addWholeNumber(key []byte) {
	whole := withoutZeroFraction(key)
	for _, number := range [][]byte{key, whole} { // 1.000 may be a thousand or one
		var isGrouped bool
		k.digits, isGrouped = appendUngrouped(k.digits[:0], number)
		if isGrouped {
			k.out.AddForm(k.digits, key)
			break
		}
	}
	if digits := bytes.TrimPrefix(whole, []byte("-")); len(digits) > 0 && countDigits(digits) == len(digits) {
		k.out.AddForm(whole, key)
	}
}

// withoutZeroFraction turns 12.00 into 12.
func withoutZeroFraction(number []byte) []byte {
	rest := bytes.TrimRight(number, "0")
	if last := len(rest) - 1; last > 0 && len(rest) < len(number) && (rest[last] == '.' || rest[last] == ',') {
		return rest[:last]
	}
	return number
}

// appendUngrouped appends the digits of a number, if it has one kind of thousands separator.
func appendUngrouped(dst, number []byte) ([]byte, bool) {
	sign := len(number) - len(bytes.TrimPrefix(number, []byte("-")))
	lead := countDigits(number[sign:])
	if lead == 0 || lead > 3 || number[sign] == '0' {
		return dst, false
	}
	dst, number = append(dst, number[:sign+lead]...), number[sign+lead:]
	for _, separator := range []string{",", ".", " ", "'", "\u00a0", "\u202f", "\u2019"} {
		for bytes.HasPrefix(number, []byte(separator)) {
			group := number[len(separator):]
			if countDigits(group) != 3 {
				return dst, false
			}
			dst, number = append(dst, group[:3]...), group[3:]
			if len(number) == 0 {
				return dst, true
			}
		}
		if len(dst) > sign+lead {
			break
		}
	}
	return dst, false
}

// countDigits counts the digits that text starts with.
func countDigits(text []byte) int {
	for i, c := range text {
		if c < '0' || c > '9' {
			return i
		}
	}
	return len(text)
}
