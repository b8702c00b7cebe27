package script

import (
	"math"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// maxMetatableChain is how many __index or __newindex tables an access may pass through, as in Lua.
const maxMetatableChain = 100

// operators are the functions that the rewriter calls.
func operators() map[string]builtin {
	return map[string]builtin{
		"get": func(m *machine) int { return m.results(m.index(m.Get(1), m.Get(2))) },
		"set": setIndex, "table": construct, "concat": concatenate, "length": measure,

		"+": arithmetic("__add", func(_ *machine, a, b float64) float64 { return a + b }),
		"-": arithmetic("__sub", func(_ *machine, a, b float64) float64 { return a - b }),
		"*": arithmetic("__mul", func(_ *machine, a, b float64) float64 { return a * b }),
		"/": arithmetic("__div", func(_ *machine, a, b float64) float64 { return a / b }),
		// The conversion keeps the compiler from fusing the product and the difference, which only some processors can.
		"%":      arithmetic("__mod", func(_ *machine, a, b float64) float64 { return a - float64(math.Floor(a/b)*b) }),
		"^":      arithmetic("__pow", (*machine).power),
		"negate": negate,

		// The call a:b(c) becomes (method)(a, "b")((receiver)(), c).
		"method": func(m *machine) int {
			method := m.index(m.Get(1), m.Get(2))
			m.receiver = m.Get(1)
			return m.results(method)
		},
		"receiver": func(m *machine) int { return m.results(m.receiver) },

		"same": func(m *machine) int { return m.results(m.Get(1)) },
		"bound": func(m *machine) int {
			number, ok := m.toNumber(m.Get(1))
			if !ok {
				m.fail("'for' initial value, limit and step must be numbers")
			}
			return m.returnNumber(number)
		},

		// These only count what gopher-lua does with their operands.
		"compared": func(m *machine) int {
			m.scanString(m.Get(1))
			return m.results(m.Get(1))
		},
		"closure": func(m *machine) int {
			m.allocate(closureSize * (1 + len(m.Get(1).(*lua.LFunction).Upvalues)))
			return 1
		},
		"spread": func(m *machine) int {
			m.allocate(m.GetTop() * slotSize / 2)
			return m.GetTop()
		},
	}
}

func (m *machine) scanString(value lua.LValue) {
	if text, ok := value.(lua.LString); ok {
		m.scan(len(text))
	}
}

// metamethod returns the first that one of the values has, or nil.
func metamethod(event string, values ...lua.LValue) lua.LValue {
	for _, value := range values {
		if t, ok := value.(*lua.LTable); ok && t.Metatable != lua.LNil {
			if method := t.Metatable.(*lua.LTable).RawGetString(event); method != lua.LNil {
				return method
			}
		}
	}
	return nil
}

func (m *machine) index(object, key lua.LValue) lua.LValue {
	for range maxMetatableChain {
		if object.Type() == lua.LTString {
			object = m.strings
		}
		value := m.get(m.indexed(object), key)
		if value != lua.LNil {
			return value
		}
		switch handler := metamethod("__index", object).(type) {
		case nil:
			return lua.LNil
		case *lua.LFunction:
			return m.call(handler, object, key)
		default:
			object = handler
		}
	}
	m.fail("loop in gettable")
	return nil
}

func (m *machine) indexed(object lua.LValue) *lua.LTable {
	t, ok := object.(*lua.LTable)
	if !ok {
		m.fail("attempt to index a %s value", object.Type())
	}
	return t
}

func setIndex(m *machine) int {
	object, key, value := m.Get(1), m.Get(2), m.Get(3)
	for range maxMetatableChain {
		t, handler := m.indexed(object), metamethod("__newindex", object)
		if handler == nil || m.get(t, key) != lua.LNil {
			m.set(t, key, value)
			return 0
		}
		if handler.Type() == lua.LTFunction {
			m.call(handler, object, key, value)
			return 0
		}
		object = handler
	}
	return m.fail("loop in settable")
}

// construct takes the lists that [rewriter.constructor] describes.
func construct(m *machine) int {
	items, _ := m.Get(1).(*lua.LTable)
	keyed, _ := m.Get(3).(*lua.LTable)
	count, last := m.checkInt(2), m.arguments(5)
	t := m.newTable(count + len(last))
	for i := 1; i < m.checkInt(4); i += 2 {
		m.set(t, keyed.RawGetInt(i), keyed.RawGetInt(i+1))
	}
	for i := 1; i <= count; i++ {
		m.setItem(t, i, items.RawGetInt(i))
	}
	for i, item := range last {
		m.setItem(t, count+1+i, item)
	}
	return m.results(t)
}

func measure(m *machine) int {
	switch value := m.Get(1).(type) {
	case lua.LString:
		return m.returnNumber(float64(len(value)))
	case *lua.LTable:
		return m.returnNumber(float64(m.length(value)))
	default:
		return m.fail("attempt to get length of a %s value", value.Type())
	}
}

// concatenate works from the right, and joins each run of strings and numbers at once.
func concatenate(m *machine) int {
	right := m.Get(m.GetTop())
	for i := m.GetTop() - 1; i > 0; {
		if left := m.Get(i); !lua.LVCanConvToString(left) || !lua.LVCanConvToString(right) {
			right = m.delegate("__concat", "concatenate", left, right, lua.LVCanConvToString(left))
			i--
			continue
		}
		var pieces []string
		for value := right; ; value, i = m.Get(i), i-1 {
			piece, _ := m.toString(value)
			m.allocate(len(piece))
			pieces = append(pieces, piece)
			if i == 0 || !lua.LVCanConvToString(m.Get(i)) {
				break
			}
		}
		slices.Reverse(pieces)
		right = lua.LString(strings.Join(pieces, ""))
	}
	return m.results(right)
}

// delegate leaves an operation to a metamethod, or blames the first operand that is unfit for it.
func (m *machine) delegate(event, verb string, left, right lua.LValue, leftIsFit bool) lua.LValue {
	handler := metamethod(event, left, right)
	if handler == nil {
		unfit := left
		if leftIsFit {
			unfit = right
		}
		m.fail("attempt to %s a %s value", verb, unfit.Type())
	}
	return m.call(handler, left, right)
}

func arithmetic(event string, operation func(m *machine, a, b float64) float64) builtin {
	return func(m *machine) int {
		a, leftIsNumber := m.toNumber(m.Get(1))
		b, rightIsNumber := m.toNumber(m.Get(2))
		if leftIsNumber && rightIsNumber {
			return m.returnNumber(operation(m, a, b))
		}
		return m.results(m.delegate(event, "perform arithmetic on", m.Get(1), m.Get(2), leftIsNumber))
	}
}

func negate(m *machine) int {
	if number, ok := m.toNumber(m.Get(1)); ok {
		return m.returnNumber(-number)
	}
	return m.results(m.delegate("__unm", "perform arithmetic on", m.Get(1), m.Get(1), false))
}
