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
		require.Equal(t, c.want, Match(c.pattern, c.name), "%q on %q", c.pattern, c.name)
	}
}

// A matcher that backtracked over every star would never finish.
func TestManyStars(t *testing.T) {
	require.False(t, Match(strings.Repeat("a*", 200)+"b", strings.Repeat("a", 5000)))
}

func FuzzMatch(f *testing.F) {
	f.Add("a*?[bc]", "axyc")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		got := Match(pattern, name)
		// The standard library differs over slashes, wide characters and odd ranges.
		plain := !strings.ContainsFunc(pattern+name, func(r rune) bool { return r > '~' || r == '/' || r == '-' })
		if want, err := path.Match(pattern, name); plain && err == nil {
			require.Equal(t, want, got)
		}
	})
}
