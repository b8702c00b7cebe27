package script

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func stringLibrary() map[string]builtin {
	return map[string]builtin{
		"byte": stringByte, "char": stringChar, "format": stringFormat, "rep": stringRep,
		"find": stringFind, "match": stringMatch, "gmatch": stringGMatch, "gsub": stringGSub,
		"lower": edit(shiftLetters('A', 'a')), "upper": edit(shiftLetters('a', 'A')), "reverse": edit(slices.Reverse[[]byte]),
		"len": func(m *machine) int { return m.returnNumber(float64(len(m.checkString(1)))) },
		"sub": func(m *machine) int {
			return m.returnString(substring(m.checkString(1), m.checkInt(2), m.optionalInt(3, -1)))
		},
	}
}

// position counts a negative index from the end.
func position(s string, index int) int {
	if index < 0 {
		return max(0, len(s)+index+1)
	}
	return index
}

func substring(s string, first, last int) string {
	first, last = max(position(s, first), 1), min(position(s, last), len(s))
	if first > last {
		return ""
	}
	return s[first-1 : last]
}

// edit is for functions that change a copy of a string in place.
func edit(change func([]byte)) builtin {
	return func(m *machine) int {
		s := m.checkString(1)
		m.allocate(len(s))
		bytes := []byte(s)
		change(bytes)
		return m.returnString(string(bytes))
	}
}

// shiftLetters changes only ASCII, as C does.
func shiftLetters(from, to byte) func([]byte) {
	return func(bytes []byte) {
		for i, b := range bytes {
			if b-from < 26 {
				bytes[i] = b - from + to
			}
		}
	}
}

func stringByte(m *machine) int {
	first := m.optionalInt(2, 1)
	part := substring(m.checkString(1), first, m.optionalInt(3, first))
	m.reserveResults(len(part), "stack overflow (string slice too long)")
	for i := range len(part) {
		m.Push(lua.LNumber(part[i]))
	}
	return len(part)
}

func stringChar(m *machine) int {
	m.allocate(m.GetTop())
	bytes := make([]byte, m.GetTop())
	for i := range bytes {
		code := m.checkInt(i + 1)
		if code < 0 || code > 255 {
			m.badArgument(i+1, "invalid value")
		}
		bytes[i] = byte(code)
	}
	return m.returnString(string(bytes))
}

func stringRep(m *machine) int {
	s, count := m.checkString(1), max(0, m.checkInt(2))
	m.allocate(len(s) * count)
	return m.returnString(strings.Repeat(s, count))
}

// directive has flags, a width, a precision and a verb, within Lua's limits.
var directive = regexp.MustCompile(`^%([-+ #0]{0,5})(\d{0,2})(\.\d{0,2})?([cdiouxXeEfgGqs%])`)

func stringFormat(m *machine) int {
	format, formatted := m.checkString(1), text{m: m}
	for n := 1; ; {
		start := strings.IndexByte(format, '%')
		if start < 0 {
			formatted.add(format)
			return m.results(formatted.value())
		}
		formatted.add(format[:start])
		m.spend(2 * numberTextCost)
		parts := directive.FindStringSubmatch(format[start:])
		if parts == nil {
			m.fail("invalid option '%s' to 'format'", substring(format[start:], 1, 2))
		}
		format = format[start+len(parts[0]):]
		switch flags, width, precision, verb := parts[1], parts[2], parts[3], parts[4]; verb {
		case "%":
			formatted.add("%")
		case "q":
			n++
			formatted.addQuoted(m.checkString(n), luaEscape)
		default:
			n++
			formatted.add(m.formatValue(n, flags, width, precision, verb))
		}
	}
}

func (m *machine) formatValue(n int, flags, width, precision, verb string) string {
	prefix := "%" + flags + width + precision
	var plain string
	switch verb {
	case "d", "i":
		return fmt.Sprintf(prefix+"d", toInteger(m.checkNumber(n)))
	case "o", "u", "x", "X":
		return fmt.Sprintf(prefix+strings.Replace(verb, "u", "d", 1), uint64(toInteger(m.checkNumber(n))))
	case "c":
		plain = string([]byte{byte(m.checkInt(n))})
	case "s":
		plain = m.checkString(n)
		if precision != "" {
			most, _ := strconv.Atoi(precision[1:])
			plain = substring(plain, 1, most)
		}
	default:
		number := m.checkNumber(n)
		if precision == "" {
			prefix += ".6"
		}
		if isFinite(number) {
			m.spend(10 * numberTextCost) // it may have hundreds of digits
			return fmt.Sprintf(prefix+verb, number)
		}
		plain = formatNumber(number)
	}
	least, _ := strconv.Atoi(width) // in bytes, where package fmt would count characters
	padding := strings.Repeat(" ", max(0, least-len(plain)))
	if strings.Contains(flags, "-") {
		return plain + padding
	}
	return padding + plain
}

// addQuoted adds a string in quotes. Escape returns "" for a byte that stands for itself.
func (t *text) addQuoted(s string, escape func(byte) string) {
	t.add(`"`)
	start := 0
	for i := range len(s) {
		if escaped := escape(s[i]); escaped != "" {
			t.add(s[start:i])
			t.add(escaped)
			start = i + 1
		}
	}
	t.add(s[start:])
	t.add(`"`)
}

func luaEscape(b byte) string {
	switch b {
	case '"', '\\', '\n':
		return `\` + string(rune(b))
	case '\r':
		return `\r`
	case 0:
		return `\000`
	}
	return ""
}
