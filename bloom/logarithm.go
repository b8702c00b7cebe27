package bloom

import "math"

// logarithm is the natural logarithm of a positive x, with the same bits on every
// processor. It sizes the layers of imported filters, which a replay must repeat.
//
// math.Log will not do: on arm64 the compiler fuses its products with its sums,
// which changes the last bit, and Go does not promise its bits between versions.
// This is the same method, that of fdlibm, with every product rounded on its own.
// It returns what math.Log did on amd64 in weir's first release. Like that, it
// takes a subnormal x for a number near 2^-1023, which only caps a layer's size.
func logarithm(x float64) float64 {
	const fractionBits = 52
	// Split x into fraction * 2^exponent, with the fraction near 1.
	word := math.Float64bits(x)
	fraction := math.Float64frombits(word&(1<<fractionBits-1) | math.Float64bits(0.5))
	exponent := float64(int(word>>fractionBits) - 1022)
	if fraction <= math.Sqrt2/2 {
		fraction, exponent = float64(2*fraction), exponent-1
	}

	// With s = d/(2+d), log(1+d) is 2s + s*tail, where tail is a series in s^2.
	d := fraction - 1
	s := d / (2 + d)
	square := float64(s * s)
	fourth := float64(square * square)
	tail := float64(square*polynomial(fourth, oddTerms[:])) + float64(fourth*polynomial(fourth, evenTerms[:]))
	halfSquare := float64(0.5 * d * d)
	correction := float64(s*(halfSquare+tail)) + float64(exponent*ln2Low)
	return float64(exponent*ln2High) - (halfSquare - correction - d)
}

// The logarithm of 2 is in two parts, so that a multiple of the first is exact.
const (
	ln2High = 0x1.62e42feep-1
	ln2Low  = 0x1.a39ef35793c76p-33
)

// The series' coefficients are near 2/3, 2/5, 2/7 and so on. Each list has every other one, last first.
var (
	oddTerms  = [...]float64{0x1.2f112df3e5244p-3, 0x1.7466496cb03dep-3, 0x1.2492494229359p-2, 0x1.5555555555593p-1}
	evenTerms = [...]float64{0x1.39a09d078c69fp-3, 0x1.c71c51d8e78afp-3, 0x1.999999997fa04p-2}
)

func polynomial(x float64, coefficients []float64) (sum float64) {
	for _, c := range coefficients {
		sum = float64(sum*x) + c
	}
	return sum
}
