package glob

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"", "", true}, {"", "a", false}, {"*", "", true}, {"**a", "ba", true}, {"a*b*c", "abxbc", true},
		{"a*b", "abx", false}, {"?", "\xff", true}, {"?", "é", false}, {"a?", "a", false}, {"*", "a/b", true},
		{"[a-c]", "b", true}, {"[c-a]", "b", true}, {"[^a]", "a", false}, {"[^a]", "b", true}, {`[\]]`, "]", true},
		{"[ab", "b", true}, {`\*`, "*", true}, {`\*`, "a", false}, {`a\`, `a\`, true}, {"A", "a", false},
	} {
		require.Equal(t, c.want, New(c.pattern).Match(c.name), "%q on %q", c.pattern, c.name)
	}
}

func TestCost(t *testing.T) {
	stars := New(strings.Repeat("a*", 200) + "b")
	require.False(t, stars.Match(strings.Repeat("a", 5000)))
	require.NoError(t, stars.Err())

	usual, class := New("*[a-z0-9]:*[0-9]"), New("*["+strings.Repeat("x", 1000)+"]")
	for range 1_000_000 {
		usual.Match("tenant:1234:orders")
		class.Match("tenant:1234:orders")
	}
	require.NoError(t, usual.Err())
	require.ErrorIs(t, class.Err(), ErrTooCostly)
}

func FuzzMatch(f *testing.F) {
	f.Add("a*?[bc]", "axyc")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		p := New(pattern)
		got := p.Match(name)
		// The standard library differs over slashes, wide characters and odd ranges.
		plain := !strings.ContainsFunc(pattern+name, func(r rune) bool { return r > '~' || r == '/' || r == '-' })
		if want, err := path.Match(pattern, name); plain && err == nil && p.Err() == nil {
			require.Equal(t, want, got)
		}
	})
}
