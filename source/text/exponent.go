package text

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"

	"github.com/weir/weir/source/stream"
)

// exponentForm matches a number's sign and whole part, its fraction, and its exponent.
var exponentForm = regexp.MustCompile(`^(-?\d{1,40})(?:[.,](\d{1,40}))?([eE]\+?\d{1,3})$`)

// exponentNumber is a whole number that was written with an exponent, such as 1.5e+06.
type exponentNumber struct {
	digits   []byte // the number in full: 1500000
	written  int    // the digits in the text, of which there are 2
	padding  int    // the zeros that only the exponent stands for, of which there are 5
	exponent []byte // e+06
	fraction []byte // 5
}

// parseExponent fails for text that has no exponent, or is not a whole number.
func parseExponent(text []byte) (n exponentNumber, ok bool) {
	if !bytes.ContainsAny(text, "eE") {
		return n, false
	}
	match := exponentForm.FindSubmatch(text)
	if match == nil {
		return n, false
	}
	whole, fraction, exponent := match[1], match[2], match[3]
	value, ok := new(big.Rat).SetString(fmt.Sprintf("%s.%s0%s", whole, fraction, exponent))
	if !ok || !value.IsInt() {
		return n, false
	}
	power, _ := strconv.Atoi(string(exponent[1:])) // the pattern allows only a small number
	return exponentNumber{
		digits:  value.Num().Append(nil, 10),
		written: len(bytes.TrimPrefix(whole, []byte("-"))) + len(fraction), padding: max(0, power-len(fraction)),
		exponent: exponent, fraction: fraction,
	}, true
}

// exceeds reports whether the number's size is limit or more.
func (n exponentNumber) exceeds(limit float64) bool {
	value, _ := strconv.ParseFloat(string(n.digits), 64) // out of range gives infinity
	return math.Abs(value) >= limit
}

// maxExactFloat is where a float64 starts to skip whole numbers. A program that
// writes an exponent held the number as a float, so a larger one may have been rounded.
const maxExactFloat = 1 << 53

// mayBeRounded reports whether a cell or a line may have lost digits. One that shows them all
// has not. Where the exponent stands for some, it depends on what writes numbers that way:
//
//	1.2E7        Java, which leaves out only zeros
//	1.2e+07      R, which leaves out only zeros, when that is shorter
//	1.23457e+07  printf and awk, which round, by default to six digits
//	1.23457E+11  a spreadsheet, which rounds to fit the column
//
// The second and third look alike, so only a number of one or two digits is taken for R's.
// Rounded output has longer ones in other rows, which fail the rebuild.
func (n exponentNumber) mayBeRounded() bool {
	switch {
	case n.exceeds(maxExactFloat):
		return true
	case n.padding == 0 || n.exponent[1] != '+':
		return false
	}
	const shortestRounded = 1e11 // spreadsheets shorten numbers from twelve digits on
	return n.exponent[0] == 'E' || n.written > 2 || string(n.fraction) == "0" || n.exceeds(shortestRounded)
}

// addExponent adds 12345678 for a cell or a line that shows it as 1.2345678E7.
func (k *keyAdder) addExponent(key []byte) error {
	// Programs write one digit and then a point or a signed exponent. "12e345" is more likely hexadecimal.
	if countDigits(bytes.TrimPrefix(key, []byte("-"))) != 1 || !bytes.ContainsAny(key, ".,+") {
		return nil
	}
	number, ok := parseExponent(key)
	if !ok {
		return nil
	}
	if number.mayBeRounded() {
		return errRounded(key)
	}
	k.out.AddForm(number.digits, key)
	return nil
}

// addJSONNumber adds a number as written, and 12 for 12.0 or 1.2e1.
func (k *keyAdder) addJSONNumber(text []byte) error {
	k.out.Add(text)
	if countDigits(text) == len(text) {
		return nil
	}
	const floatDigits = 15 // a float that is printed in full has at least this many
	number, ok := parseExponent(text)
	switch {
	case !ok:
		k.out.AddForm(withoutZeroFraction(text), text)
	case number.written >= floatDigits && number.exceeds(maxExactFloat):
		return errRounded(text)
	default:
		k.out.AddForm(number.digits, text)
	}
	return nil
}

func errRounded(key []byte) error {
	return fmt.Errorf("%s looks like a number whose digits a spreadsheet or another program has rounded away: "+
		"export the column again as text", stream.Quoted(key))
}
