package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxCaptures     = 32
	maxPatternDepth = 200

	noMatch = -1
	// These stand for a capture's end.
	stillOpen    = -1
	positionOnly = -2
)

// A search matches a Lua pattern by backtracking, and counts every step.
// That can take exponential time, and gopher-lua's matcher could not be stopped.
type search struct {
	m                *machine
	subject, pattern string
	anchored         bool
	depth            int

	// These describe the last match.
	start, end int
	captures   []capture
}

type capture struct{ start, end int }

func newSearch(m *machine, subject, pattern string) *search {
	pattern, anchored := strings.CutPrefix(pattern, "^")
	return &search{m: m, subject: subject, pattern: pattern, anchored: anchored}
}

// find looks for the first match that starts at an offset or later.
func (s *search) find(from int) bool {
	for s.start = from; s.start <= len(s.subject); s.start++ {
		s.captures, s.depth = s.captures[:0], 0
		s.end = s.match(s.start, s.pattern)
		if s.end != noMatch || s.anchored {
			return s.end != noMatch
		}
	}
	return false
}

// resumeAt is where to look for the next match.
func (s *search) resumeAt() int { return max(s.end, s.start+1) }

// values are the captures, or the whole match if there are none.
func (s *search) values() (values []lua.LValue) {
	s.m.spend(2 + 2*len(s.captures))
	for _, c := range s.captures {
		switch c.end {
		case stillOpen:
			s.m.fail("unfinished capture")
		case positionOnly:
			values = append(values, lua.LNumber(c.start+1))
		default:
			values = append(values, lua.LString(s.subject[c.start:c.end]))
		}
	}
	if values == nil {
		values = append(values, lua.LString(s.subject[s.start:s.end]))
	}
	return values
}

// match returns where the rest of the pattern ends if it starts at an offset, or noMatch.
func (s *search) match(at int, pattern string) int {
	s.depth++
	defer func() { s.depth-- }()
	if s.depth > maxPatternDepth {
		s.m.fail("pattern too complex")
	}
	for at != noMatch && pattern != "" {
		s.m.spend(1)
		switch {
		case strings.HasPrefix(pattern, "()"):
			return s.openCapture(capture{at, positionOnly}, pattern[2:])
		case pattern[0] == '(':
			return s.openCapture(capture{at, stillOpen}, pattern[1:])
		case pattern[0] == ')':
			return s.closeCapture(at, pattern[1:])
		case pattern == "$":
			return endIf(at == len(s.subject), at)
		case strings.HasPrefix(pattern, "%b"):
			at, pattern = s.balanced(at, pattern[2:])
		case strings.HasPrefix(pattern, "%f"):
			at, pattern = s.frontier(at, pattern[2:])
		case len(pattern) > 1 && pattern[0] == '%' && isDigit(pattern[1]):
			at, pattern = s.backReference(at, int(pattern[1])-'1'), pattern[2:]
		default:
			class, rest := s.cutClass(pattern)
			if rest != "" && strings.IndexByte("?*+-", rest[0]) >= 0 {
				return s.repeat(at, class, rest[0], rest[1:])
			}
			at, pattern = endIf(s.hasAt(at, class), at+1), rest
		}
	}
	return at
}

func endIf(matches bool, end int) int {
	if matches {
		return end
	}
	return noMatch
}

func (s *search) repeat(at int, class string, quantifier byte, rest string) int {
	if quantifier == '-' {
		for ; ; at++ {
			if end := s.match(at, rest); end != noMatch || !s.hasAt(at, class) {
				return end
			}
		}
	}
	count, least := 0, 0
	for (quantifier != '?' || count == 0) && s.hasAt(at+count, class) {
		count++
	}
	if quantifier == '+' {
		least = 1
	}
	for ; count >= least; count-- {
		if end := s.match(at+count, rest); end != noMatch {
			return end
		}
	}
	return noMatch
}

func (s *search) openCapture(c capture, rest string) int {
	if len(s.captures) == maxCaptures {
		s.m.fail("too many captures")
	}
	s.captures = append(s.captures, c)
	end := s.match(c.start, rest)
	if end == noMatch {
		s.captures = s.captures[:len(s.captures)-1]
	}
	return end
}

func (s *search) closeCapture(at int, rest string) int {
	i := len(s.captures) - 1
	for i >= 0 && s.captures[i].end != stillOpen {
		i--
	}
	if i < 0 {
		s.m.fail("invalid pattern capture")
	}
	s.captures[i].end = at
	end := s.match(at, rest)
	if end == noMatch {
		s.captures[i].end = stillOpen
	}
	return end
}

func (s *search) backReference(at, i int) int {
	if i < 0 || i >= len(s.captures) || s.captures[i].end == stillOpen {
		s.m.fail("invalid capture index")
	}
	c := s.captures[i]
	if c.end == positionOnly {
		return noMatch
	}
	s.m.scan(c.end - c.start)
	return endIf(strings.HasPrefix(s.subject[at:], s.subject[c.start:c.end]), at+c.end-c.start)
}

func (s *search) balanced(at int, pattern string) (end int, rest string) {
	if len(pattern) < 2 {
		s.m.fail("unbalanced pattern")
	}
	if !strings.HasPrefix(s.subject[at:], pattern[:1]) {
		return noMatch, ""
	}
	open := 1
	for at++; open > 0 && at < len(s.subject); at++ {
		s.m.spend(1)
		switch s.subject[at] {
		case pattern[1]:
			open--
		case pattern[0]:
			open++
		}
	}
	return endIf(open == 0, at), pattern[2:]
}

func (s *search) frontier(at int, pattern string) (end int, rest string) {
	if !strings.HasPrefix(pattern, "[") {
		s.m.fail("missing '[' after '%%f' in pattern")
	}
	set, rest := s.cutClass(pattern)
	var before, after byte
	if at > 0 {
		before = s.subject[at-1]
	}
	if at < len(s.subject) {
		after = s.subject[at]
	}
	return endIf(!inSet(before, set) && inSet(after, set), at), rest
}

// cutClass splits off the part of a pattern that matches one byte.
func (s *search) cutClass(pattern string) (class, rest string) {
	size := 1
	switch pattern[0] {
	case '%':
		size = 2
		if len(pattern) < size {
			s.m.fail("malformed pattern (ends with '%%')")
		}
	case '[':
		if strings.HasPrefix(pattern, "[^") {
			size++
		}
		for first := size; size < len(pattern) && (size == first || pattern[size] != ']'); size++ {
			if pattern[size] == '%' {
				size++
			}
		}
		s.m.scan(size)
		if size >= len(pattern) {
			s.m.fail("malformed pattern (missing ']')")
		}
		size++
	}
	return pattern[:size], pattern[size:]
}

func (s *search) hasAt(at int, class string) bool {
	s.m.spend(1 + len(class)/bytesPerStep)
	if at >= len(s.subject) {
		return false
	}
	switch b := s.subject[at]; class[0] {
	case '.':
		return true
	case '%':
		return inNamedClass(b, class[1])
	case '[':
		return inSet(b, class)
	default:
		return b == class[0]
	}
}

// inSet takes a set with its brackets.
func inSet(b byte, set string) bool {
	members, negated := strings.CutPrefix(set[1:len(set)-1], "^")
	for found := false; members != ""; {
		switch {
		case members[0] == '%' && len(members) > 1:
			found, members = inNamedClass(b, members[1]), members[2:]
		case len(members) > 2 && members[1] == '-':
			found, members = members[0] <= b && b <= members[2], members[3:]
		default:
			found, members = members[0] == b, members[1:]
		}
		if found {
			return !negated
		}
	}
	return negated
}

func isDigit(b byte) bool { return b-'0' < 10 }

// inNamedClass is for %a and the like. A capital negates the class, and any other name stands for itself.
func inNamedClass(b, name byte) bool {
	const lowerCase = 'a' - 'A'
	isLetter := (b|lowerCase)-'a' < 26
	var in bool
	switch name | lowerCase {
	case 'a':
		in = isLetter
	case 'c':
		in = b < ' ' || b == 0x7f
	case 'd':
		in = isDigit(b)
	case 'l':
		in = b-'a' < 26
	case 'p':
		in = b > ' ' && b < 0x7f && !isLetter && !isDigit(b)
	case 's':
		in = strings.IndexByte(spaces, b) >= 0
	case 'u':
		in = b-'A' < 26
	case 'w':
		in = isLetter || isDigit(b)
	case 'x':
		in = isDigit(b) || (b|lowerCase)-'a' < 6
	case 'z':
		in = b == 0
	default:
		return b == name
	}
	return in == (name&lowerCase != 0)
}
