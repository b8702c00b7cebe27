package script

import (
	"fmt"
	"math"

	lua "github.com/yuin/gopher-lua"
)

// A builtin checks its arguments with these, and not with gopher-lua's, whose conversions differ between processors.

// arguments returns those from a position on.
func (m *machine) arguments(from int) (values []lua.LValue) {
	for i := from; i <= m.GetTop(); i++ {
		values = append(values, m.Get(i))
	}
	return values
}

func (m *machine) results(values ...lua.LValue) int {
	for _, value := range values {
		m.Push(value)
	}
	return len(values)
}

func (m *machine) returnNumber(number float64) int { return m.results(lua.LNumber(number)) }

func (m *machine) returnString(text string) int { return m.results(lua.LString(text)) }

// reserveResults comes before a builtin returns a number of results that the script chose.
func (m *machine) reserveResults(count int, tooMany string) {
	if count > maxResults {
		m.fail("%s", tooMany)
	}
	m.allocate(count * slotSize / 2)
}

func (m *machine) badArgument(n int, why string) int {
	return m.fail("bad argument #%d to '%s' (%s)", n, m.function, why)
}

func (m *machine) wrongType(n int, expected string) int {
	got := "no value"
	if n <= m.GetTop() {
		got = m.Get(n).Type().String()
	}
	return m.badArgument(n, fmt.Sprintf("%s expected, got %s", expected, got))
}

func (m *machine) checkAny(n int) lua.LValue {
	if n > m.GetTop() {
		m.badArgument(n, "value expected")
	}
	return m.Get(n)
}

func (m *machine) checkTable(n int) *lua.LTable {
	t, ok := m.Get(n).(*lua.LTable)
	if !ok {
		m.wrongType(n, "table")
	}
	return t
}

func (m *machine) checkString(n int) string {
	text, ok := m.toString(m.Get(n))
	if !ok {
		m.wrongType(n, "string")
	}
	return text
}

func (m *machine) checkNumber(n int) float64 {
	number, ok := m.toNumber(m.Get(n))
	if !ok {
		m.wrongType(n, "number")
	}
	return number
}

// checkInt keeps to 32 bits, so that sums and products of its results cannot overflow.
func (m *machine) checkInt(n int) int {
	return int(toInteger(max(-math.MaxInt32, min(m.checkNumber(n), math.MaxInt32))) % (math.MaxInt32 + 1))
}

func (m *machine) optionalInt(n, otherwise int) int {
	if m.Get(n) == lua.LNil {
		return otherwise
	}
	return m.checkInt(n)
}

// toString converts as Lua does where it wants a string.
func (m *machine) toString(value lua.LValue) (string, bool) {
	switch value := value.(type) {
	case lua.LString:
		return string(value), true
	case lua.LNumber:
		m.spend(numberTextCost)
		return formatNumber(float64(value)), true
	}
	return "", false
}

// toNumber converts as Lua does where it wants a number.
func (m *machine) toNumber(value lua.LValue) (float64, bool) {
	switch value := value.(type) {
	case lua.LNumber:
		return float64(value), true
	case lua.LString:
		m.spend(numberTextCost + len(value))
		return parseNumber(string(value))
	}
	return 0, false
}

// describe is tostring without metamethods. It numbers objects in the order in which it meets them.
func (m *machine) describe(value lua.LValue) string {
	switch value := value.(type) {
	case lua.LNumber:
		return formatNumber(float64(value))
	case lua.LString, lua.LBool, *lua.LNilType:
		return value.String()
	}
	if m.addresses == nil {
		m.addresses = map[lua.LValue]int{}
	}
	if m.addresses[value] == 0 {
		address := len(m.addresses) + 1
		m.addresses[value] = address
	}
	return fmt.Sprintf("%s: 0x%08x", value.Type(), m.addresses[value])
}

// A text is a string in the making, each byte of which is counted before it is added.
type text struct {
	m     *machine
	bytes []byte
}

func (t *text) add(piece string) {
	t.m.allocate(len(piece))
	t.m.spend(1)
	t.bytes = append(t.bytes, piece...)
}

func (t *text) value() lua.LValue { return lua.LString(t.bytes) }
