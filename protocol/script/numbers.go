package script

import (
	"errors"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// spaces are those of C's isspace.
const spaces = " \t\n\v\f\r"

// toInteger truncates. Out of range, where Go leaves the result to the processor, it does as amd64.
func toInteger(number float64) int64 {
	if number >= math.MinInt64 && number < math.MaxInt64 {
		return int64(number)
	}
	return math.MinInt64
}

func isFinite(number float64) bool { return !math.IsInf(number, 0) && !math.IsNaN(number) }

// parseNumber reads what C's strtod does.
func parseNumber(text string) (float64, bool) {
	text = strings.Trim(text, spaces)
	if strings.ContainsAny(text, "xX") && !strings.ContainsAny(text, "pP") {
		text += "p0"
	}
	number, err := strconv.ParseFloat(text, 64)
	return number, (err == nil || errors.Is(err, strconv.ErrRange)) && !strings.Contains(text, "_")
}

// formatNumber is Lua's "%.14g". It hides the sign of NaN, which differs between processors.
func formatNumber(number float64) string {
	switch {
	case math.IsNaN(number):
		return "nan"
	case math.IsInf(number, 1):
		return "inf"
	case math.IsInf(number, -1):
		return "-inf"
	}
	return strconv.FormatFloat(number, 'g', 14, 64)
}

// formatArgument writes a number for a command in the forms that Redis does, so that it makes the same item.
// For about one fraction in a thousand, Redis gives more digits than are needed, and this does not.
func formatArgument(number float64) string {
	if number == math.Trunc(number) && math.Abs(number) <= 1<<62 {
		return strconv.FormatInt(toInteger(number), 10)
	}
	if !isFinite(number) {
		return formatNumber(number)
	}
	mantissa, tail, _ := strings.Cut(strconv.FormatFloat(number, 'e', -1, 64), "e")
	exponent, _ := strconv.Atoi(tail)
	digits := len(strings.NewReplacer("-", "", ".", "").Replace(mantissa))
	decimals := digits - 1 - exponent
	if decimals <= 0 && exponent < digits+7 || decimals > 0 && (decimals < 7 || max(exponent, -exponent) < 4) {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return mantissa + "e" + tail[:1] + strings.TrimPrefix(tail[1:], "0")
}

// The last bit of math.Log, math.Exp and math.Pow differs between processors.
// These sum their series in software, far enough that the result is rounded correctly.

const (
	seriesBits  = 128
	seriesTerms = 40
)

func wide(number float64) *big.Float { return new(big.Float).SetPrec(seriesBits).SetFloat64(number) }

func narrow(number *big.Float) float64 {
	rounded, _ := number.Float64()
	return rounded
}

// logFraction takes x from 1/2 to 1, and sums ln x = 2(z + z³/3 + z⁵/5 + …) with z = (x-1)/(x+1).
func logFraction(x float64) *big.Float {
	z := wide(0).Quo(wide(x-1), wide(0).Add(wide(x), wide(1)))
	square, sum, term := wide(0).Mul(z, z), wide(0), wide(0)
	for i := range seriesTerms {
		sum.Add(sum, term.Quo(z, wide(float64(2*i+1))))
		z.Mul(z, square)
	}
	return sum.Add(sum, sum)
}

var logOfHalf = logFraction(0.5)

// wideLog takes a positive and finite number.
func wideLog(x float64) *big.Float {
	fraction, exponent := math.Frexp(x)
	return wide(0).Sub(logFraction(fraction), wide(0).Mul(wide(float64(exponent)), logOfHalf))
}

// narrowExp takes out whole powers of two, and sums e^r = 1 + r + r²/2! + … for the rest.
func narrowExp(x *big.Float) float64 {
	const beyondFloats = 2000
	if x.MantExp(nil) < -seriesBits { // the sum would be slow, and come to the same
		return 1
	}
	halvings := math.Trunc(narrow(wide(0).Quo(x, logOfHalf)))
	if math.Abs(halvings) > beyondFloats {
		return math.Ldexp(1, -int(math.Copysign(beyondFloats, halvings)))
	}
	rest, sum, term := wide(0).Sub(x, wide(0).Mul(wide(halvings), logOfHalf)), wide(1), wide(1)
	for i := range seriesTerms {
		sum.Add(sum, term.Quo(term.Mul(term, rest), wide(float64(i+1))))
	}
	return narrow(sum.SetMantExp(sum, -int(halvings)))
}

// log is to base e if divisor is 1, and otherwise to the base whose logarithm that is.
func (m *machine) log(x float64, divisor *big.Float) float64 {
	if x <= 0 || !isFinite(x) {
		return math.Log(x)
	}
	m.spend(seriesCost)
	return narrow(wide(0).Quo(wideLog(x), divisor))
}

func (m *machine) exp(x float64) float64 {
	if !isFinite(x) {
		return math.Exp(x)
	}
	m.spend(seriesCost)
	return narrowExp(wide(x))
}

func (m *machine) power(x, y float64) float64 {
	isWhole := y == math.Trunc(y)
	switch {
	case x == 0 || y == 0 || !isFinite(x) || !isFinite(y) || x < 0 && !isWhole: // the results are special too
		return math.Pow(x, y)
	case x == 2 && isWhole && math.Abs(y) < math.MaxInt16:
		return math.Ldexp(1, int(y))
	case y == 2:
		return x * x
	}
	m.spend(2 * seriesCost)
	magnitude := narrowExp(wide(0).Mul(wide(y), wideLog(math.Abs(x))))
	if x < 0 && y/2 != math.Trunc(y/2) {
		return -magnitude
	}
	return magnitude
}
