package syntax

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWords(t *testing.T) {
	for synopsis, want := range map[string][2]int{
		"":                           {0, 0},
		"key item":                   {2, 2},
		"key item...":                {2, Unbounded},
		"key [A n] [B]":              {1, 4},
		"<A x y|B> [C|D n]":          {1, 5},
		"<name value>...":            {2, Unbounded},
		"[version [AUTH user pass]]": {0, 4},
	} {
		least, most := Parse(synopsis).Words()
		require.Equal(t, want, [2]int{least, most}, synopsis)
	}
}

func TestParse(t *testing.T) {
	require.Equal(t, []Arg{
		{Word: "key"},
		{Optional: true, Repeated: true, Parts: []Arg{{Word: "DB"}, {Word: "index"}}},
		{Choice: true, Parts: []Arg{{Word: "ON"}, {Word: "OFF"}}},
	}, Parse("key [DB index]... <ON|OFF>").Parts)
}

func FuzzParse(f *testing.F) {
	f.Add("key [A <b|c>]... d")
	f.Fuzz(func(t *testing.T, synopsis string) {
		least, most := Parse(synopsis).Words()
		require.LessOrEqual(t, least, most)
	})
}
