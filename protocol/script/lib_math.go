package script

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"

	lua "github.com/yuin/gopher-lua"
)

func mathConstants() []field {
	return []field{{"huge", lua.LNumber(math.Inf(1))}, {"pi", lua.LNumber(math.Pi)}}
}

// mathLibrary takes from package math only what is exact, and so the same on every processor.
func mathLibrary() map[string]builtin {
	exact := func(f func(float64) float64) builtin {
		return func(m *machine) int { return m.returnNumber(f(m.checkNumber(1))) }
	}
	logOfTen := wideLog(10)
	return map[string]builtin{
		"abs": exact(math.Abs), "ceil": exact(math.Ceil), "floor": exact(math.Floor), "sqrt": exact(math.Sqrt),
		"max": extreme(func(a, b float64) bool { return a > b }), "min": extreme(func(a, b float64) bool { return a < b }),
		"fmod": mathRemainder, "mod": mathRemainder, "random": mathRandom,
		"exp":   func(m *machine) int { return m.returnNumber(m.exp(m.checkNumber(1))) },
		"log":   func(m *machine) int { return m.returnNumber(m.log(m.checkNumber(1), wide(1))) },
		"log10": func(m *machine) int { return m.returnNumber(m.log(m.checkNumber(1), logOfTen)) },
		"pow":   func(m *machine) int { return m.returnNumber(m.power(m.checkNumber(1), m.checkNumber(2))) },
		"modf": func(m *machine) int {
			whole, fraction := math.Modf(m.checkNumber(1))
			return m.results(lua.LNumber(whole), lua.LNumber(fraction))
		},
		"randomseed": func(m *machine) int {
			m.random = rand.NewPCG(uint64(toInteger(m.checkNumber(1))), 0)
			return 0
		},
	}
}

func extreme(beats func(a, b float64) bool) builtin {
	return func(m *machine) int {
		best := m.checkNumber(1)
		for i := 2; i <= m.GetTop(); i++ {
			if number := m.checkNumber(i); beats(number, best) {
				best = number
			}
		}
		return m.returnNumber(best)
	}
}

// mathRemainder takes a step for each bit of the quotient.
func mathRemainder(m *machine) int {
	a, b := m.checkNumber(1), m.checkNumber(2)
	_, above := math.Frexp(a)
	_, below := math.Frexp(b)
	m.spend(max(0, above-below))
	return m.returnNumber(math.Mod(a, b))
}

func mathRandom(m *machine) int {
	if m.random == nil {
		m.random = rand.NewPCG(m.Seed, 0)
	}
	fraction := math.Ldexp(float64(m.random.Uint64()>>11), -53)
	if m.GetTop() == 0 {
		return m.returnNumber(fraction)
	}
	least, most := 1, m.checkInt(1)
	if m.GetTop() > 1 {
		least, most = most, m.checkInt(2)
	}
	if least > most {
		m.badArgument(min(m.GetTop(), 2), "interval is empty")
	}
	return m.returnNumber(math.Floor(fraction*float64(most-least+1)) + float64(least))
}

// bitLibrary is LuaBitOp, which works on 32 bits and gives signed results.
func bitLibrary() map[string]builtin {
	unary := func(f func(uint32) uint32) builtin {
		return func(m *machine) int { return m.returnNumber(float64(int32(f(m.checkBits(1))))) }
	}
	binary := func(f func(a, b uint32) uint32) builtin {
		return func(m *machine) int {
			result := m.checkBits(1)
			for i := 2; i <= m.GetTop(); i++ {
				result = f(result, m.checkBits(i))
			}
			return m.returnNumber(float64(int32(result)))
		}
	}
	return map[string]builtin{
		"tobit":   unary(func(a uint32) uint32 { return a }),
		"bnot":    unary(func(a uint32) uint32 { return ^a }),
		"bswap":   unary(bits.ReverseBytes32),
		"band":    binary(func(a, b uint32) uint32 { return a & b }),
		"bor":     binary(func(a, b uint32) uint32 { return a | b }),
		"bxor":    binary(func(a, b uint32) uint32 { return a ^ b }),
		"lshift":  binary(func(a, n uint32) uint32 { return a << (n % 32) }),
		"rshift":  binary(func(a, n uint32) uint32 { return a >> (n % 32) }),
		"arshift": binary(func(a, n uint32) uint32 { return uint32(int32(a) >> (n % 32)) }),
		"rol":     binary(func(a, n uint32) uint32 { return bits.RotateLeft32(a, int(n%32)) }),
		"ror":     binary(func(a, n uint32) uint32 { return bits.RotateLeft32(a, -int(n%32)) }),
		"tohex":   bitToHex,
	}
}

func (m *machine) checkBits(n int) uint32 {
	return uint32(toInteger(math.RoundToEven(m.checkNumber(n))))
}

func bitToHex(m *machine) int {
	digits, format := m.optionalInt(2, 8), "%08x"
	if digits < 0 {
		digits, format = -digits, "%08X"
	}
	m.spend(numberTextCost)
	return m.returnString(fmt.Sprintf(format, m.checkBits(1))[8-min(digits, 8):])
}
