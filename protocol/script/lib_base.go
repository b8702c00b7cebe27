package script

import (
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func baseLibrary() map[string]builtin {
	return map[string]builtin{
		"assert": baseAssert, "error": baseError, "pcall": basePCall, "xpcall": baseXPCall,
		"next": baseNext, "pairs": basePairs, "ipairs": baseIPairs, "select": baseSelect, "unpack": baseUnpack,
		"getmetatable": baseGetMetatable, "setmetatable": baseSetMetatable,
		"tonumber": baseToNumber, "tostring": baseToString,
		"type":   func(m *machine) int { return m.returnString(m.checkAny(1).Type().String()) },
		"rawget": func(m *machine) int { return m.results(m.get(m.checkTable(1), m.checkAny(2))) },
		"rawset": func(m *machine) int {
			m.set(m.checkTable(1), m.checkAny(2), m.checkAny(3))
			return m.results(m.Get(1))
		},
		"rawequal": func(m *machine) int {
			m.scanString(m.checkAny(1))
			return m.results(lua.LBool(m.Get(1) == m.checkAny(2)))
		},
	}
}

func baseAssert(m *machine) int {
	switch {
	case lua.LVAsBool(m.checkAny(1)):
		return m.GetTop()
	case m.Get(2) == lua.LNil:
		return m.fail("assertion failed!")
	default:
		return m.failWith(m.checkString(2))
	}
}

func baseError(m *machine) int {
	if message, ok := m.toString(m.Get(1)); ok && m.optionalInt(2, 1) > 0 {
		return m.failWith(message)
	}
	return m.raise(m.Get(1))
}

// failWith is fail for a message that may be long.
func (m *machine) failWith(message string) int {
	m.allocate(len(message))
	return m.fail("%s", message)
}

// catch returns pcall's results. It gives what was raised to explain.
func (m *machine) catch(call []lua.LValue, explain func(lua.LValue) lua.LValue) int {
	if m.depth > maxProtectedDepth {
		m.fail("stack overflow")
	}
	m.spend(len(call))
	results, failure := m.protect(m.entry, call...)
	if m.halted != nil {
		m.raise(lua.LFalse)
	}
	if failure != nil {
		m.spend(errorCost)
		return m.results(lua.LFalse, explain(failure))
	}
	return m.results(lua.LTrue) + m.results(results...)
}

// basePCall gives the text of a command's error, as Redis does.
func basePCall(m *machine) int {
	m.checkAny(1)
	return m.catch(m.arguments(1), func(failure lua.LValue) lua.LValue {
		if t, ok := failure.(*lua.LTable); ok && t.RawGetString("err").Type() == lua.LTString {
			return t.RawGetString("err")
		}
		return failure
	})
}

func baseXPCall(m *machine) int {
	handler := m.checkAny(2)
	return m.catch([]lua.LValue{m.Get(1)}, func(failure lua.LValue) lua.LValue { return m.call(handler, failure) })
}

func baseNext(m *machine) int { return m.returnEntry(m.traverse(m.checkTable(1), m.Get(2)).next()) }

func (m *machine) returnEntry(key, value lua.LValue) int {
	if key == lua.LNil || value == lua.LNil {
		return m.results(lua.LNil)
	}
	return m.results(key, value)
}

// iterator makes a function for a for loop.
func (m *machine) iterator(next builtin) lua.LValue {
	m.allocate(2 * closureSize)
	return bind("(for generator)", next)
}

// basePairs keeps its place from one key to the next, and so pays for the table's gaps only once.
func basePairs(m *machine) int {
	t := m.checkTable(1)
	entries, last := m.traverse(t, lua.LNil), lua.LNil
	return m.results(m.iterator(func(m *machine) int {
		m.scanString(last)
		if entries == nil || m.Get(1) != t || m.Get(2) != last {
			return baseNext(m)
		}
		key, value := entries.next()
		last = key
		if key == lua.LNil {
			entries = nil
		}
		return m.returnEntry(key, value)
	}), t, lua.LNil)
}

func baseIPairs(m *machine) int {
	return m.results(m.iterator(func(m *machine) int {
		i := m.checkInt(2) + 1
		return m.returnEntry(lua.LNumber(i), m.item(m.checkTable(1), i))
	}), m.checkTable(1), lua.LNumber(0))
}

func baseSelect(m *machine) int {
	count := m.GetTop() - 1
	if m.Get(1) == lua.LString("#") {
		return m.returnNumber(float64(count))
	}
	from := m.checkInt(1)
	if from < 0 {
		from += count + 1
	}
	if from < 1 {
		m.badArgument(1, "index out of range")
	}
	return max(0, count-from+1)
}

func baseUnpack(m *machine) int {
	t := m.checkTable(1)
	first, last := m.optionalInt(2, 1), m.optionalInt(3, m.length(t))
	count := max(0, last-first+1)
	m.reserveResults(count, "too many results to unpack")
	for i := first; i <= last; i++ {
		m.Push(m.item(t, i))
	}
	return count
}

// baseGetMetatable hides those of strings and libraries, which all scripts share.
func baseGetMetatable(m *machine) int {
	t, ok := m.checkAny(1).(*lua.LTable)
	if !ok || m.isReadOnly(t) {
		return m.results(lua.LNil)
	}
	return m.results(m.GetMetatable(t))
}

func baseSetMetatable(m *machine) int {
	t, metatable := m.checkTable(1), m.Get(2)
	switch {
	case m.GetTop() < 2 || metatable != lua.LNil && metatable.Type() != lua.LTTable:
		m.badArgument(2, "nil or table expected")
	case metamethod("__metatable", t) != nil:
		m.fail("cannot change a protected metatable")
	}
	m.beforeChange(t)
	t.Metatable = metatable
	return m.results(t)
}

func baseToNumber(m *machine) int {
	base := m.optionalInt(2, 10)
	if base == 10 {
		if number, ok := m.toNumber(m.checkAny(1)); ok {
			return m.returnNumber(number)
		}
		return m.results(lua.LNil)
	}
	digits := m.checkString(1)
	if base < 2 || base > 36 {
		m.badArgument(2, "base out of range")
	}
	m.spend(numberTextCost + len(digits))
	digits = strings.Trim(digits, spaces)
	if base == 16 {
		digits = strings.TrimPrefix(strings.TrimPrefix(digits, "0x"), "0X")
	}
	number, err := strconv.ParseUint(digits, base, 64)
	if err != nil {
		return m.results(lua.LNil)
	}
	return m.returnNumber(float64(number))
}

func baseToString(m *machine) int {
	value := m.checkAny(1)
	if handler := metamethod("__tostring", value); handler != nil {
		return m.results(m.call(handler, value))
	}
	m.spend(numberTextCost)
	return m.returnString(m.describe(value))
}
