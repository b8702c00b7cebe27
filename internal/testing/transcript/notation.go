package transcript

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// value is a reply or a pattern: one token, or an opening bracket and its elements.
type value struct {
	token    string
	elements []value
}

var (
	tokenSyntax = regexp.MustCompile(`[-+$=]?"(?:[^"\\]|\\.)*"(?:\.\.\.)?|\S+`)
	rangeSyntax = regexp.MustCompile(`^:(-?\d+)\.\.(-?\d+)?$`)
	closers     = map[string]string{"[": "]", "{": "}", "(": ")", "~[": "]", ">[": "]"}
)

func (v value) String() string {
	closer, nested := closers[v.token]
	if !nested {
		return v.token
	}
	return strings.Join(slices.Concat([]string{v.token}, render(v.elements), []string{closer}), " ")
}

func render(values []value) []string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = v.String()
	}
	return texts
}

// quote escapes byte by byte, so that a prefix of a string renders as a prefix.
func quote(text string) string {
	quoted := []byte{'"'}
	for _, b := range []byte(text) {
		switch {
		case b == '"' || b == '\\':
			quoted = append(quoted, '\\', b)
		case b < ' ' || b > '~':
			quoted = fmt.Appendf(quoted, `\x%02x`, b)
		default:
			quoted = append(quoted, b)
		}
	}
	return string(quoted) + `"`
}

// parseCommand splits a command into its bare and quoted arguments.
func parseCommand(command string) ([]string, error) {
	args := tokenSyntax.FindAllString(command, -1)
	if len(args) == 0 {
		return nil, errors.New("empty command")
	}
	for i, arg := range args {
		if arg[0] == '"' {
			var err error
			if args[i], err = strconv.Unquote(arg); err != nil {
				return nil, fmt.Errorf("%s: %w", arg, err)
			}
		}
	}
	return args, nil
}

func parsePattern(pattern string) (value, error) {
	v, rest, err := parseValue(tokenSyntax.FindAllString(pattern, -1))
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%s follows the end of the pattern", rest[0])
	}
	return v, err
}

func parseValue(tokens []string) (v value, rest []string, err error) {
	if len(tokens) == 0 {
		return v, nil, errors.New("the pattern ends early")
	}
	v.token, rest = tokens[0], tokens[1:]
	closer, nested := closers[v.token]
	if !nested {
		v.token, err = requote(v.token)
		return v, rest, err
	}
	for len(rest) == 0 || rest[0] != closer {
		var element value
		if element, rest, err = parseValue(rest); err != nil {
			return v, nil, err
		}
		v.elements = append(v.elements, element)
	}
	if v.token == "{" && len(v.elements)%2 != 0 {
		return v, nil, errors.New("a map's key has no value")
	}
	return v, rest[1:], nil
}

// requote gives a string token the escapes that a rendered reply has.
func requote(token string) (string, error) {
	if !strings.Contains(token, `"`) {
		return token, nil
	}
	literal := strings.TrimSuffix(token, "...")
	text, err := strconv.Unquote(literal[1:])
	if err != nil {
		return "", fmt.Errorf("%s: %w", token, err)
	}
	return token[:1] + quote(text) + token[len(literal):], nil
}

// matches reports whether a reply fits the pattern v.
func (v value) matches(reply value) bool {
	switch v.token {
	case "?":
		return true
	case "(":
		return reply.token == "[" && sameInAnyOrder(v.elements, reply.elements)
	case "~[":
		return reply.token == "~[" && sameInAnyOrder(v.elements, reply.elements)
	case "[", ">[":
		return reply.token == v.token && slices.EqualFunc(v.elements, reply.elements, value.matches)
	case "{":
		return reply.token == "{" && slices.EqualFunc(sortedPairs(v), sortedPairs(reply), func(want, got []value) bool {
			return want[0].String() == got[0].String() && want[1].matches(got[1])
		})
	}
	return tokenMatches(v.token, reply.token)
}

func sameInAnyOrder(a, b []value) bool {
	return slices.Equal(slices.Sorted(slices.Values(render(a))), slices.Sorted(slices.Values(render(b))))
}

func sortedPairs(m value) [][]value {
	return slices.SortedFunc(slices.Chunk(m.elements, 2), func(a, b []value) int {
		return strings.Compare(a[0].String(), b[0].String())
	})
}

func tokenMatches(want, got string) bool {
	if want == got {
		return true
	}
	if got == "$nil" || got == "*nil" || got[0] != want[0] {
		return false
	}
	if prefix, ok := strings.CutSuffix(want, `"...`); ok {
		return strings.HasPrefix(got, prefix)
	}
	if bounds := rangeSyntax.FindStringSubmatch(want); bounds != nil {
		return atMost(bounds[1], got[1:]) && (bounds[2] == "" || atMost(got[1:], bounds[2]))
	}
	return want[1:] == "?"
}

func atMost(a, b string) bool {
	x, errA := strconv.ParseInt(a, 10, 64)
	y, errB := strconv.ParseInt(b, 10, 64)
	return errA == nil && errB == nil && x <= y
}
