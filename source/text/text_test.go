package text_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/weir/weir/internal/testing/sourcetest"
	"github.com/weir/weir/source"
)

const chunkSize, maxCells, maxLine = 256 << 10, 1 << 16, 16 << 20

func trim(text []byte) []byte {
	return bytes.TrimFunc(text, func(r rune) bool { return len(strings.TrimSpace(string(r))) == 0 || r == '\ufeff' || r == '\u200b' })
}

func TestText(t *testing.T) {
	for name, c := range map[string]struct {
		column, text string
		want         []string
	}{
		"empty":             {"", "", nil},
		"line ends":         {"", "\ufeffa\r\n\r\n \t\nb\rc\nd", []string{"a", "b", "c", "d"}},
		"spaces":            {"", " a \nb\u00a0\n\ufeffc", []string{" a ", "a", "b\u00a0", "b", "\ufeffc", "c"}},
		"an odd comma":      {"", "a\nSmith, J\nb\nc", []string{"a", "Smith, J", "b", "c"}},
		"braces":            {"", "{user}:1\n[x]", []string{"{user}:1", "[x]"}},
		"one quoted column": {"", "\"a,b\"\n\"c\"\"d\"", []string{`"a,b"`, "a,b", `"c""d"`, `c"d`}},
		"JSON strings":      {"", `"a\"b"`, []string{`"a\"b"`, `a"b`}},
		"client escapes":    {"", `a\\b` + "\n" + `C:\x`, []string{`a\\b`, `a\b`, `C:\x`}},
		"dotted keys":       {"", "10.0.0.0\n1.5\n100", []string{"10.0.0.0", "1.5", "100"}},

		"CSV":                {"id", "n,ID\n\"x,\ny\",1\n\n,\nz,\"2\"\"\"\nw,", []string{"1", `2"`}},
		"semicolons":         {"id", "n;id\n1,5;a\n2,5;b", []string{"a", "b"}},
		"title":              {"id", "Orders, all of them, 2024\n\nn,id\nx,1", []string{"1"}},
		"title is the name":  {"id", "ID,\nn,id\nx,1", []string{"1"}},
		"narrow title":       {"id", "Sorted by,id\nid,n,z\n7,a,b", []string{"7"}},
		"title has a comma":  {"id", "ID, by date\nMade, today\nn;id\n1,5;7", []string{"7"}},
		"name in a list":     {"id", "id,tags\n1,a|id\n2,b|c", []string{"1", "2"}},
		"sorted file":        {"id", "1,x\nid,n\nk,y", []string{"1", "k"}},
		"name twice":         {"id", "id,ID\n1,2", []string{"1", "2"}},
		"name as a value":    {"email", "email,kind\na@b,email", []string{"a@b", "email"}},
		"name by a number":   {"id", "id,country\n1,ID", []string{"1"}},
		"note has the name":  {"id", "Sorted by,id,\nRows,1,\nid,n,z\n7,a,b", []string{"Rows", "1", "id", "n", "7", "a"}},
		"note is as wide":    {"id", "Key;id\nid;n\n7;a", []string{"id", "n", "7", "a"}},
		"spare delimiters":   {"id", "n,id\nx,1,\ny,2,", []string{"1", "2"}},
		"short rows":         {"id", "id,n\n1\n2,x", []string{"1", "2"}},
		"spaced cells":       {"id", "n, id\nx, 1\ny, \"2,3\"", []string{" 1", "1", "2,3"}},
		"one escaped column": {"id", "id\n" + `a\\b`, []string{`a\\b`, `a\b`}},
		"empty key":          {"id", "id,n\n\"\",x", []string{""}},
		"formatted numbers": {"id", "id\n12.0\n\"1,234\"\n1.000\n=\"07\"\n'08", []string{
			"12.0", "12", "1,234", "1234", "1.000", "1000", "1", `="07"`, "07", "'08", "08",
		}},
		"TSV with bare quotes": {"id", "n\tid\n\"5 inch\t1\nnail\"\t2", []string{"1", "2"}},
		"TSV with quoting":     {"id", "n\tid\n\"a\tb\"\t1\n\"c\nd\"\t\"2\"", []string{"1", `"2"`, "2"}},

		"JSON Lines": {"id", `{"a":{"id":0,"b":"}"},"ID" : "x\u00e9\/"}` + "\n\n" + `{"id":null}` + "\n" + `{"i\u0064":" y"}`,
			[]string{"xé/", " y", "y"}},
		"JSON numbers": {"id", `{"id":12345678901234567890123}` + "\n" + `{"id":1.0,"id":1e3,"id":-2.50}`,
			[]string{"12345678901234567890123", "1.0", "1", "1e3", "1000", "-2.50"}},
	} {
		t.Run(name, func(t *testing.T) {
			sourcetest.AssertItems(t, sourcetest.Piped(c.text, c.column), c.want...)
			for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
				wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.TrimPrefix(c.text, "\ufeff"))
				require.NoError(t, err)
				sourcetest.AssertItems(t, sourcetest.Piped(wide, c.column), c.want...)
			}
		})
	}
}

func TestTextRefusals(t *testing.T) {
	for _, c := range []struct{ column, text, message string }{
		{"", "id,name\n1,a", `a table with the columns "id", "name": choose one with --column, or pass --lines`},
		{"", "Orders\n\nid;name\n1;a\n2;b", `columns "id", "name"`},
		{"", "id,note\n1,\"a\nb\nc\nd\"", `columns "id", "note"`},
		{"", "1\ta", `columns "1", "a"`},
		{"", `{"id":1,"n":2}`, `JSON Lines with the columns "id", "n"`},
		{"", "{\"id\": 1,\n\"n\": 2}", "looks like JSON"},
		{"", "a\n\"b\nc\"", "line 2: \"\\\"b\" opens a quote"},
		{"", "1\r\n1.23457E+11", `line 2: "1.23457E+11" looks like a number whose digits`},
		{"", "a\ncaf\xe9", `line 2: "caf\xe9" is not UTF-8`},
		{"", "a\x00\n\x00", "line 1 has a NUL byte"},
		{"sku", "Orders,,\nid,name,n\n1,a,2", `no column "sku": the columns are "id", "name", "n"`},
		{"id", "n;id\nx;1,23457E+11", "line 2: \"1,23457E+11\" looks like"},
		{"id", "n,id\nSmith, J,1", "line 2: the header has 2 cells and this row has 3"},
		{"id", "n,id,z\nx,1,\nSmith, J,2,", "line 3: the header has 3 cells, this row 4"},
		{"id", "n,id\nx,1\ny", "line 3: the header has 2 cells and this row has 1"},
		{"id", "n,id\n\"x,1\ny,2", "line 2: a quote never closes"},
		{"id", "n,id\n\"x\\\"y\",1", "line 2: a cell goes on"},
		{"id", "n,id\nx,1\nid,n\n2,y", "line 3: this is a second header"},
		{"id", "id,n\n1" + strings.Repeat(",", maxCells), "line 2: the row has more than 65536 cells"},
		{"id", "# orders\n{\"id\":1}", `line 1: "# orders" is not one whole JSON object`},
		{"id", "{\"id\":1}\n{\"id\":2", "line 2: \"{\\\"id\\\":2\" is not one whole"},
		{"id", "{\"id\":1}\n{\"key\":2}", `line 2: there is no column "id": the columns are "key"`},
		{"id", `{"id":{"$oid":"a"}}`, "not a string or a number"},
		{"id", `{"id":"\ud800"}`, "surrogate"},
	} {
		sourcetest.AssertRefused(t, sourcetest.Piped(c.text, c.column), c.message)
	}
}

func TestLinesTakesEachLineAsItIs(t *testing.T) {
	spec := sourcetest.Piped("a,b\n\"c\n1e+11\n\xff \n\n", "")
	spec.Lines = true
	sourcetest.AssertItems(t, spec, "a,b", `"c`, "1e+11", "\xff ", "\xff")
}

func TestSummaryCounts(t *testing.T) {
	summary := sourcetest.AssertItems(t, sourcetest.Piped("id,n\n1 ,a\n,b\n", "id"), "1 ", "1")
	assert.Equal(t, source.Summary{Items: 2, ExtraForms: 1, Nulls: 1}, summary)
}

func TestRowsAcrossChunks(t *testing.T) {
	for _, format := range []struct{ header, row, column string }{
		{"", "k%d\r\n", ""},
		{"", "k%d\r", ""},
		{"n,id\n", "\"a\nb\nc\",k%d\n", "id"},
		{"n\tid\n", "\"a\nb\"\tk%d\n", "id"},
		{"id\tn\n", "k%d\t\"a\nb\nc\"\n", "id"},
		{"", "{\"id\":\"k%d\"}\n", "id"},
		{" n | id\n---+----\n", " 1 | k%d\n", "id"},
	} {
		text, want := []byte(format.header), []string{}
		for i := 0; len(text) < 2*chunkSize+100; i++ {
			text, want = fmt.Appendf(text, format.row, i), append(want, fmt.Sprint("k", i))
		}
		items, _, err := sourcetest.ReadAll(t, sourcetest.Piped(string(text), format.column))
		require.NoError(t, err)
		require.Equal(t, want, items)
		sourcetest.AssertRefused(t, sourcetest.Piped(string(text)+"\xff", format.column), fmt.Sprintf("line %d:", max(bytes.Count(text, []byte("\n")), bytes.Count(text, []byte("\r")))+1))
	}
}

func TestLineLimit(t *testing.T) {
	long := strings.Repeat("x", maxLine-1)
	items, _, err := sourcetest.ReadAll(t, sourcetest.Piped("a\n"+long+"\nb", ""))
	require.NoError(t, err)
	assert.Len(t, items, 3)
	sourcetest.AssertRefused(t, sourcetest.Piped("a\n"+long+"x\nb", ""), "line 2 is over the limit of 16 MiB")
}

func TestNoAllocationPerKey(t *testing.T) {
	const rows = 50_000
	for _, c := range []struct{ header, row, column string }{
		{"", "12345\n", ""}, {"", "é.1 \n", ""}, {"n,id\n", "a,\"b c\"\n", "id"}, {"", `{"id":"a"}` + "\n", "id"},
	} {
		text := c.header + strings.Repeat(c.row, rows)
		allocations := testing.AllocsPerRun(1, func() {
			_, err := sourcetest.New(t, sourcetest.Piped(text, c.column)).Read(t.Context(), func([][]byte) error { return nil }, nil)
			require.NoError(t, err)
		})
		assert.Less(t, allocations, float64(rows/10), c.row)
	}
}

func parseText(t *testing.T, text []byte, spec source.Spec) ([]string, error) {
	spec.From, spec.Stdin = "-", bytes.NewReader(text)
	items, _, err := sourcetest.ReadAll(t, spec)
	return items, err
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{
		"a\n\"b\"\n1,000.0", "t\nid;n\n\"1\";2", "id\tn\n\"a\\n\t\"", `{"id":"\n","a":[{}],"ID":1e2}`,
		`[{"id":1.5e3},null]`, " n | id\n---+---\n 1 | a|b\n(1 row)", "┌──┐\n│id│\n├──┤\n│é │\n└──┘",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if len(trim(text)) == 0 {
			return
		}
		_, _ = parseText(t, text, source.Spec{Column: "id"})
		items, err := parseText(t, text, source.Spec{})
		if bytes.ContainsAny(text, "[{-=─━═") { // in JSON or a drawn table, a line is not a key
			return
		}
		for line := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
			if err == nil && len(trim(line)) > 0 {
				require.Subset(t, items, []string{string(line), string(trim(line))})
			}
		}
	})
}

// FuzzWrittenKeysAreRead checks that what the standard library writes is read back, or refused.
func FuzzWrittenKeysAreRead(f *testing.F) {
	f.Add("a", "b", "c", "d")
	f.Add("\"x", "1,2", "y\"\n", " \"k\"\t")
	f.Fuzz(func(t *testing.T, note1, key1, note2, key2 string) {
		if !utf8.ValidString(key1+" "+key2) || len(trim([]byte(key1))) == 0 || len(trim([]byte(key2))) == 0 {
			return
		}
		for _, delimiter := range ",;\t" {
			var text bytes.Buffer
			w := csv.NewWriter(&text)
			w.Comma = delimiter
			require.NoError(t, w.WriteAll([][]string{{"note", "id"}, {note1, key1}, {note2, key2}}))
			items, err := parseText(t, text.Bytes(), source.Spec{Column: "id"})
			if err == nil {
				require.Subset(t, items, []string{key1, key2}, "%q", text.String())
			} else if delimiter != '\t' {
				require.Regexp(t, "rounded away|second header|does not read|NUL byte", err.Error())
			}
		}
		line, err := json.Marshal(map[string]any{"a" + note1: map[string]string{"id": note2}, "id": key1, "z": []string{key2}})
		require.NoError(t, err)
		items, err := parseText(t, line, source.Spec{Column: "id"})
		require.NoError(t, err)
		require.Contains(t, items, key1)
	})
}

func BenchmarkText(b *testing.B) {
	for _, c := range []struct{ name, header, row, column string }{
		{"numbers", "", "1%08d\n", ""},
		{"UUIDs", "", "123e4567-e89b-12d3-a456-%012d\n", ""},
		{"CSV", "name,id,placed\n", "\"Smith, J\",1%08d,2024-01-02\n", "id"},
		{"JSON", "", "{\"name\":\"Smith, J\",\"id\":1%08d,\"placed\":\"2024-01-02\"}\n", "id"},
	} {
		b.Run(c.name, func(b *testing.B) {
			const rows = 1_000_000
			text := []byte(c.header)
			for i := range rows {
				text = fmt.Appendf(text, c.row, i)
			}
			for b.Loop() {
				s := sourcetest.New(b, source.Spec{From: "-", Stdin: bytes.NewReader(text), Column: c.column})
				_, err := s.Read(b.Context(), func([][]byte) error { return nil }, nil)
				require.NoError(b, err)
			}
			b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "keys/s")
		})
	}
}
