package text_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/sourcetest"
)

func TestJSONDocuments(t *testing.T) {
	for name, c := range map[string]struct {
		column, text string
		want         []string
	}{
		"big numbers":    {"id", `[{"id":1234567890123456789},{"n":[1],"ID":"é"},null,{"id":null}]`, []string{"1234567890123456789", "é"}},
		"bare keys":      {"", "\ufeff\n[\n 18446744073709551615,\n \"a\\\\b\", 1.5e3\n]\n", []string{"18446744073709551615", `a\b`, "1.5e3", "1500"}},
		"empty":          {"", "[]", nil},
		"pages":          {"id", "[{\"id\":1}]\n[]\n[{\"id\":2}]", []string{"1", "2"}},
		"spread objects": {"id", "{\n \"id\": 1\n}\n{\n \"id\": 2\n}", []string{"1", "2"}},
	} {
		t.Run(name, func(t *testing.T) { sourcetest.AssertItems(t, sourcetest.Piped(c.text, c.column), c.want...) })
	}
}

func TestJSONDocumentRefusals(t *testing.T) {
	for _, c := range []struct{ column, text, message string }{
		{"", `[{"id":1,"n":2}]`, `JSON with the columns "id", "n": choose one with --column`},
		{"id", "[\n{\"id\":1},\n{\"n\":2}\n]", `line 3: there is no column "id"`},
		{"id", "[\n{\"id\":1}\n{\"id\":2}\n]", "line 3: the JSON is broken"},
		{"id", `[1,2]`, `"1" is not one whole JSON object`},
		{"", `[[1,2]]`, "not a string or a number"},
		{"id", "// orders\n[{\"id\":1}]", "other lines stand above"},
		{"", "SET\n[1, 2, 3]", "other lines stand above"},
		{"", "[1]\n[2]", "a second JSON array"},
		{"", "[1]\nx", "line 2: the JSON is broken"},
		{"", "[1,2]]", "the JSON is broken"},
		{"id", `[{"id":1.2345678901234568e+18}]`, "rounded away"},
		{"", `["` + strings.Repeat("x", 2*maxLine+1), "over the limit of 16 MiB"},
	} {
		sourcetest.AssertRefused(t, sourcetest.Piped(c.text, c.column), c.message)
	}
	const whole = `[{"id":12}, {"id":"a"}]`
	for size := 1; size < len(whole); size++ {
		sourcetest.AssertRefused(t, sourcetest.Piped(whole[:size], "id"), "cut short")
	}
}

func TestJSONArrayIsStreamed(t *testing.T) {
	const element, count = `{"id":1,"note":"%01000d"},`, 20_000 // more than the limit for a line
	array := "[" + strings.Repeat(fmt.Sprintf(element, 0), count) + "null]"
	items, _, err := sourcetest.ReadAll(t, sourcetest.Piped(array, "id"))
	require.NoError(t, err)
	assert.Len(t, items, count)
}
