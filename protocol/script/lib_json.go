package script

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	lua "github.com/yuin/gopher-lua"
)

// jsonLibrary is cjson with its default settings.
func jsonLibrary() map[string]builtin {
	return map[string]builtin{
		"decode": jsonDecode,
		"encode": func(m *machine) int {
			encoded := text{m: m}
			encoded.addJSON(m.checkAny(1), 1)
			return m.results(encoded.value())
		},
	}
}

func (t *text) addJSON(value lua.LValue, depth int) {
	m := t.m
	if value == lua.LNil || value == m.null {
		t.add("null")
		return
	}
	switch value := value.(type) {
	case lua.LBool:
		t.add(value.String())
	case lua.LString:
		t.addQuoted(string(value), jsonEscape)
	case lua.LNumber:
		if !isFinite(float64(value)) {
			m.fail("Cannot serialise number: must not be NaN or Inf")
		}
		digits, _ := m.toString(value)
		t.add(digits)
	case *lua.LTable:
		if depth > maxValueDepth {
			m.fail("Cannot serialise, excessive nesting (%d)", depth)
		}
		t.addJSONTable(value, depth+1)
	default:
		m.fail("Cannot serialise %s: type not supported", value.Type())
	}
}

func (t *text) addJSONTable(table *lua.LTable, depth int) {
	m := t.m
	if length := m.jsonArrayLength(table); length > 0 {
		for i, separator := 1, "["; i <= length; i, separator = i+1, "," {
			t.add(separator)
			t.addJSON(m.item(table, i), depth)
		}
		t.add("]")
		return
	}
	t.add("{")
	separator := ""
	m.each(table, func(key, value lua.LValue) {
		name, ok := m.toString(key)
		if !ok {
			m.fail("Cannot serialise %s: table key must be a number or string", key.Type())
		}
		t.add(separator)
		t.addQuoted(name, jsonEscape)
		t.add(":")
		t.addJSON(value, depth)
		separator = ","
	})
	t.add("}")
}

// jsonArrayLength returns 0 for a table that is to be an object.
func (m *machine) jsonArrayLength(table *lua.LTable) int {
	length, count, isArray := 0, 0, true
	m.each(table, func(key, _ lua.LValue) {
		i, isIndex := arrayIndex(key)
		length, count, isArray = max(length, i), count+1, isArray && isIndex
	})
	if !isArray {
		return 0
	}
	if length > max(10, 2*count) {
		m.fail("Cannot serialise table: excessively sparse array")
	}
	return length
}

func jsonEscape(b byte) string {
	if i := strings.IndexByte("\"\\/\b\f\n\r\t", b); i >= 0 {
		return `\` + `"\/bfnrt`[i:i+1]
	}
	if b < ' ' || b == 0x7f {
		return fmt.Sprintf(`\u%04x`, b)
	}
	return ""
}

// errJSON does not pass on the decoder's words, which may change between its versions.
const errJSON = "Expected valid JSON"

func jsonDecode(m *machine) int {
	const decoderSize = 512
	encoded := m.checkString(1)
	m.allocate(decoderSize + len(encoded))
	decoder := jsontext.NewDecoder(strings.NewReader(encoded), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	value := m.decodeJSON(decoder)
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		m.fail(errJSON)
	}
	return m.results(value)
}

func (m *machine) decodeJSON(decoder *jsontext.Decoder) lua.LValue {
	m.spend(numberTextCost)
	token, err := decoder.ReadToken()
	if err != nil || decoder.StackDepth() > maxValueDepth {
		m.fail(errJSON)
	}
	switch token.Kind() {
	case 'n':
		return m.null
	case 't', 'f':
		return lua.LBool(token.Bool())
	case '"':
		return lua.LString(token.String())
	case '0':
		number, _ := parseNumber(token.String())
		return lua.LNumber(number)
	}
	t, isObject := m.newTable(0), token.Kind() == '{'
	for i := 1; decoder.PeekKind() != ']' && decoder.PeekKind() != '}'; i++ {
		var key lua.LValue = lua.LNumber(i)
		if isObject {
			key = m.decodeJSON(decoder)
		}
		m.set(t, key, m.decodeJSON(decoder))
	}
	if _, err := decoder.ReadToken(); err != nil {
		m.fail(errJSON)
	}
	return t
}
