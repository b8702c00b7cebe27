// Package glob matches Redis's key patterns, byte by byte: * is any run, ? any
// one byte, [a-c] and [^a] are classes, and \ escapes.
package glob

import "errors"

// ErrTooCostly means that a pattern took far more steps than reading the names would.
var ErrTooCostly = errors.New("the pattern takes too long to match")

// Pattern matches many names, in time proportional to their total length.
type Pattern struct {
	text   string
	credit int // steps
}

// New returns a pattern. Any text is one.
func New(text string) *Pattern { return &Pattern{text: text, credit: 16 << 20} }

// Err is ErrTooCostly once Match has given up, after which nothing matches.
func (p *Pattern) Err() error {
	if p.credit < 0 {
		return ErrTooCostly
	}
	return nil
}

// Match reports whether all of name fits the pattern.
func (p *Pattern) Match(name string) bool {
	const stepsPerByte = 32
	if p.credit < 0 {
		return false
	}
	p.credit += stepsPerByte * (len(name) + 1)
	// Only the latest star ever needs to take more.
	pattern, afterStar, retry, starred := p.text, "", "", false
	for p.credit >= 0 {
		if pattern != "" && pattern[0] == '*' {
			pattern, p.credit = pattern[1:], p.credit-1
			afterStar, retry, starred = pattern, name, true
			if pattern != "" {
				continue
			}
			return true
		}
		if name == "" {
			return pattern == ""
		}
		rest, ok := matchByte(pattern, name[0])
		p.credit -= 1 + len(pattern) - len(rest)
		switch {
		case ok:
			pattern, name = rest, name[1:]
		case starred:
			retry = retry[1:]
			pattern, name = afterStar, retry
		default:
			return false
		}
	}
	return false
}

func matchByte(pattern string, b byte) (rest string, ok bool) {
	switch {
	case pattern == "":
		return "", false
	case pattern[0] == '?':
		return pattern[1:], true
	case pattern[0] == '[':
		return matchClass(pattern[1:], b)
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[2:], pattern[1] == b
	default:
		return pattern[1:], pattern[0] == b
	}
}

// A class that is never closed runs to the end of the pattern, as in Redis.
func matchClass(class string, b byte) (rest string, ok bool) {
	negated := class != "" && class[0] == '^'
	if negated {
		class = class[1:]
	}
	for class != "" {
		low, high, size := class[0], class[0], 1
		switch {
		case low == ']':
			return class[1:], ok != negated
		case low == '\\' && len(class) > 1:
			low, high, size = class[1], class[1], 2
		case len(class) > 2 && class[1] == '-':
			low, high, size = min(low, class[2]), max(low, class[2]), 3
		}
		ok, class = ok || low <= b && b <= high, class[size:]
	}
	return "", ok != negated
}
