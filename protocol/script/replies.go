package script

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// A replyReader turns a command's reply into a Lua value. The reply is weir's own, and so is well formed.
type replyReader struct {
	m    *machine
	rest []byte
}

func (r *replyReader) read() lua.LValue {
	m := r.m
	line, rest, _ := bytes.Cut(r.rest, []byte("\r\n"))
	r.rest = rest
	m.spend(1)
	switch string(line) { // Most replies are these, and as constants they take no allocation.
	case ":0":
		return lua.LNumber(0)
	case ":1":
		return lua.LNumber(1)
	}
	kind, line := line[0], line[1:]
	switch kind {
	case '+':
		return m.record("ok", r.copy(line))
	case '-':
		return m.record("err", r.copy(line))
	case ',':
		number, _ := parseNumber(string(line))
		return m.record("double", lua.LNumber(number))
	case '#':
		return lua.LBool(line[0] == 't')
	case '_':
		return lua.LNil
	}
	number, _ := strconv.ParseInt(string(line), 10, 64)
	switch size := int(number); {
	case kind == ':':
		return lua.LNumber(number)
	case size < 0:
		return lua.LFalse
	case kind == '$':
		r.rest = rest[size+len("\r\n"):]
		return r.copy(rest[:size])
	case kind == '%':
		t := m.newTable(0)
		for range size {
			m.set(t, r.read(), r.read())
		}
		return m.record("map", t)
	default:
		t := m.newTable(size)
		for i := range size {
			m.setItem(t, i+1, r.read())
		}
		return t
	}
}

func (r *replyReader) copy(data []byte) lua.LValue {
	r.m.allocate(len(data))
	return lua.LString(data)
}

// writeReply writes what a script returned. It is counted too, as tables that share others can stand for a lot.
func (m *machine) writeReply(value lua.LValue, depth int) {
	const framing = 16
	m.allocate(framing)
	switch value := value.(type) {
	case lua.LString:
		m.out.String(m.counted(value))
	case lua.LNumber:
		m.out.Int(toInteger(float64(value)))
	case lua.LBool:
		switch {
		case m.resp3:
			m.out.Bool(bool(value))
		case bool(value):
			m.out.Int(1)
		default:
			m.out.Null()
		}
	case *lua.LTable:
		if depth == maxValueDepth {
			m.out.Error("ERR reached lua stack limit")
		} else if !m.writeScalar(value) {
			m.writeAggregate(value, depth+1)
		}
	default:
		m.out.Null()
	}
}

func (m *machine) counted(text lua.LString) string {
	m.allocate(len(text))
	return string(text)
}

// writeScalar reports whether the table stands for a reply that Lua has no type for.
func (m *machine) writeScalar(t *lua.LTable) bool {
	m.spend(8)
	if text, ok := t.RawGetString("err").(lua.LString); ok {
		m.out.Error(m.counted(text))
	} else if text, ok := t.RawGetString("ok").(lua.LString); ok {
		m.out.Simple(m.counted(text))
	} else if number, ok := t.RawGetString("double").(lua.LNumber); ok {
		m.spend(numberTextCost)
		m.writeLine(',', formatArgument(float64(number)))
	} else if digits, ok := t.RawGetString("big_number").(lua.LString); ok {
		m.writeLine('(', strings.NewReplacer("\r", " ", "\n", " ").Replace(m.counted(digits)))
	} else {
		verbatim, ok := t.RawGetString("verbatim_string").(*lua.LTable)
		return ok && m.writeVerbatim(verbatim)
	}
	return true
}

// writeLine writes a type that only RESP3 has.
func (m *machine) writeLine(kind byte, line string) {
	if m.out.RESP3 {
		m.out.Bytes = fmt.Appendf(m.out.Bytes, "%c%s\r\n", kind, line)
	} else {
		m.out.String(line)
	}
}

func (m *machine) writeVerbatim(t *lua.LTable) bool {
	format, hasFormat := t.RawGetString("format").(lua.LString)
	text, hasText := t.RawGetString("string").(lua.LString)
	if !hasFormat || !hasText {
		return false
	}
	start := len(m.out.Bytes)
	m.out.Text(m.counted(text))
	if m.out.RESP3 {
		label := m.out.Bytes[start+bytes.IndexByte(m.out.Bytes[start:], '\n')+1:][:len("txt")]
		copy(label, "   ")
		copy(label, format)
	}
	return true
}

func (m *machine) writeAggregate(t *lua.LTable, depth int) {
	var elements []lua.LValue
	add := func(values ...lua.LValue) {
		m.allocate(len(values) * slotSize)
		elements = append(elements, values...)
	}
	if entries, ok := t.RawGetString("map").(*lua.LTable); ok {
		m.each(entries, func(key, value lua.LValue) { add(key, value) })
		m.out.Map(len(elements) / 2)
	} else if members, ok := t.RawGetString("set").(*lua.LTable); ok {
		m.each(members, func(key, _ lua.LValue) { add(key) })
		m.out.Set(len(elements))
	} else {
		for item := m.item(t, 1); item != lua.LNil; item = m.item(t, len(elements)+1) {
			add(item)
		}
		m.out.Array(len(elements))
	}
	for _, element := range elements {
		m.writeReply(element, depth)
	}
}
