package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// This file has the functions of the string library that take a pattern.

// searchStart reads the third argument as an offset.
func (m *machine) searchStart(subject string) int {
	return min(max(position(subject, m.optionalInt(3, 1))-1, 0), len(subject))
}

func stringFind(m *machine) int {
	subject, pattern := m.checkString(1), m.checkString(2)
	from := m.searchStart(subject)
	m.scan(len(pattern))
	if lua.LVAsBool(m.Get(4)) || !strings.ContainsAny(pattern, "^$*+?.([%-") {
		return m.findPlain(subject, pattern, from)
	}
	s := newSearch(m, subject, pattern)
	if !s.find(from) {
		return m.results(lua.LNil)
	}
	count := m.results(lua.LNumber(s.start+1), lua.LNumber(s.end))
	if len(s.captures) > 0 {
		count += m.results(s.values()...)
	}
	return count
}

func (m *machine) findPlain(subject, wanted string, from int) int {
	for start := from; start+len(wanted) <= len(subject); start++ {
		if wanted != "" && subject[start] != wanted[0] {
			m.spend(start % 2) // half a step
			continue
		}
		m.spend(1 + len(wanted)/bytesPerStep)
		if strings.HasPrefix(subject[start:], wanted) {
			return m.results(lua.LNumber(start+1), lua.LNumber(start+len(wanted)))
		}
	}
	return m.results(lua.LNil)
}

func stringMatch(m *machine) int {
	s := newSearch(m, m.checkString(1), m.checkString(2))
	if !s.find(m.searchStart(s.subject)) {
		return m.results(lua.LNil)
	}
	return m.results(s.values()...)
}

func stringGMatch(m *machine) int {
	s, from := &search{m: m, subject: m.checkString(1), pattern: m.checkString(2)}, 0 // ^ is no anchor here
	return m.results(m.iterator(func(m *machine) int {
		if !s.find(from) {
			return m.results(lua.LNil)
		}
		from = s.resumeAt()
		return m.results(s.values()...)
	}))
}

func stringGSub(m *machine) int {
	s, replacement := newSearch(m, m.checkString(1), m.checkString(2)), m.Get(3)
	if kind := replacement.Type(); kind != lua.LTTable && kind != lua.LTFunction && !lua.LVCanConvToString(replacement) {
		m.badArgument(3, "string/function/table expected")
	}
	most := m.optionalInt(4, len(s.subject)+1)
	if s.anchored {
		most = min(most, 1)
	}
	result, copied, count := text{m: m}, 0, 0
	for from := 0; count < most && s.find(from); from = s.resumeAt() {
		result.add(s.subject[copied:s.start])
		s.replace(&result, replacement)
		copied = s.end
		count++
	}
	result.add(s.subject[copied:])
	return m.results(result.value(), lua.LNumber(count))
}

// replace adds what takes the place of the last match.
func (s *search) replace(result *text, replacement lua.LValue) {
	m := s.m
	var value lua.LValue
	switch replacement.Type() {
	case lua.LTTable:
		value = m.index(replacement, s.values()[0])
	case lua.LTFunction:
		value = m.call(replacement, s.values()...)
	default:
		template, _ := m.toString(replacement)
		s.expand(result, template)
		return
	}
	piece, ok := m.toString(value)
	if lua.LVIsFalse(value) {
		piece = s.subject[s.start:s.end]
	} else if !ok {
		m.fail("invalid replacement value (a %s)", value.Type())
	}
	result.add(piece)
}

func (s *search) expand(result *text, template string) {
	for {
		plain, rest, _ := strings.Cut(template, "%")
		result.add(plain)
		if rest == "" {
			return
		}
		switch c := rest[0]; {
		case c == '0':
			result.add(s.subject[s.start:s.end])
		case !isDigit(c):
			result.add(rest[:1])
		case int(c-'1') >= max(1, len(s.captures)):
			s.m.fail("invalid capture index")
		default:
			piece, _ := s.m.toString(s.values()[c-'1'])
			result.add(piece)
		}
		template = rest[1:]
	}
}
