package text_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/sourcetest"
	"github.com/weir/weir/source"
)

// The files in testdata are one result, as psql 15 and MariaDB's client print it.
func TestClientOutput(t *testing.T) {
	want := []string{"a b", "日本 | é", " sp+", "sp+", `back\slash`, "-"}
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(path, func(t *testing.T) {
			sourcetest.AssertItems(t, source.Spec{From: path, Column: "id"}, want...)
			if strings.Contains(path, "one-column") {
				sourcetest.AssertItems(t, source.Spec{From: path}, want...)
			} else {
				sourcetest.AssertRefused(t, source.Spec{From: path}, "choose one with --column")
			}
			output, err := os.ReadFile(path)
			require.NoError(t, err)
			twice := strings.ReplaceAll(strings.Repeat(string(output), 2), "\n", "\r\n")
			sourcetest.AssertItems(t, sourcetest.Piped(twice, "id"), slices.Concat(want, want)...)
		})
	}
}

func TestDrawnTables(t *testing.T) {
	for name, c := range map[string]struct {
		column, text string
		want         []string
	}{
		"one boxed column":    {"", "+----+\n| id |\n+----+\n|  7 |\n| 12 |\n+----+\n2 rows in set (0.001 sec)\n", []string{"7", "12"}},
		"title":               {"id", "SET\n n | id\n---+----\n 1 | a\n(1 Zeile)\n\nTime: 0.3 ms\n", []string{"a"}},
		"no rows":             {"", " id \n----\n(0 rows)\n", nil},
		"another cell breaks": {"id", " id | z \n----+---\n a  | q+\n    | r\n b  | s\n", []string{"a", "b"}},
		"rules between rows":  {"id", "┌────┐\n│ id │\n├────┤\n│ a  │\n├────┤\n│ b  │\n└────┘", []string{"a", "b"}},
		"Markdown":            {"id", "| n | id |\n| --- | :-: |\n|1|a.|\n| - | - |", []string{"a.", "-"}},
		"psql unaligned":      {"id", "n|id\n1|a\n(1 row)\n", []string{"a"}},
		"dashes for values":   {"id", "n|id\n-|-\n1|a", []string{"-", "a"}},
		"boxed title":         {"id", "+--------+\n| Orders |\n+--------+\nn,id\n1,a", []string{"a"}},
		"underlined title":    {"", "Keys\n----\na", []string{"Keys", "----", "a"}},
		"keys after a table":  {"", " id \n----\n a\n(1 row)\n\nb", []string{"a", "b"}},
	} {
		t.Run(name, func(t *testing.T) { sourcetest.AssertItems(t, sourcetest.Piped(c.text, c.column), c.want...) })
	}
}

func TestDrawnTableRefusals(t *testing.T) {
	const box = "+---+-----+\n| n | id  |\n+---+-----+\n"
	for _, c := range []struct{ column, text, message string }{
		{"sku", box + "| 1 | a   |\n+---+-----+", `no column "sku": the columns are "n", "id"`},
		{"id", box + "| 1 | a   |\n", "no closing rule"},
		{"id", box + "| 1 | a\nb |\n+---+-----+", `line 4: "| 1 | a" does not fit`},
		{"id", box + "| 1 | a   |\n|   | b   |\n+---+-----+\n| 2 | c   |\n+---+-----+", "broken over lines"},
		{"id", box + "| 1 |ab...|\n+---+-----+", "cut short"},
		{"id", box + "| 1 | a   |\n+---+-----+\n+----+---+\n| id | n |\n+----+---+", "outside the table"},
		{"id", " id  | n \n-----+---\n two+| 1\n a   | \n", `line 3: the key "two+" is broken over lines`},
		{"", " id  \n-----\n two+\n a\n(1 row)", "line 3: the key"},
		{"id", " n | id \n---+----\n 1 | a\n(1 row)\n\nb\n", `line 6: "b" is outside the table`},
		{"id", " n | id \n---+----\n 1 | a\n id | n \n----+---\n b  | 2\n", "second header"},
		{"", "+---+\n| 1 |\n| 2 |\n+---+", "does not start with one line of names"},
		{"", "│ 1 │ a │\n│ 2 │ b │", "does not start with one line of names"},
	} {
		sourcetest.AssertRefused(t, sourcetest.Piped(c.text, c.column), c.message)
	}
}
