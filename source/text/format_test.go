package text_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/sourcetest"
)

func TestFormatsThatHideTheirKeys(t *testing.T) {
	for text, message := range map[string]string{
		"id    name\n1001  Ann Lee\n1002  Bo":                      "lined up with spaces",
		"Orders\n\nn  id\n-  --\n1  a\n2  b":                       "lined up with spaces",
		"     id name\n0  1001  Ann\n1  1002   Bo":                 "lined up with spaces",
		"id   n\n1001 a\n1002 b\n1003 c":                           "lined up with spaces",
		"<?xml version=\"1.0\"?>\n<ids>\n<id>1</id>\n</ids>":       "XML",
		"<rows>\n  <row id=\"1\"/>\n":                              "XML",
		"<TABLE BORDER=1><TR><TD>1</TD></TR></TABLE>":              "XML or HTML",
		"{\\rtf1\\ansi\n1001\\\n1002}":                             "RTF",
		"%PDF-1.4\n1 0 obj":                                        "PDF",
		"ids:\n  - 1\n  - 2":                                       "YAML",
		"INSERT INTO t VALUES(1);\nINSERT INTO t VALUES(2);":       "SQL dump",
		"-[ RECORD 1 ]\nid | a\nn  | 1\n-[ RECORD 2 ]\nid | b":     "one field on each line",
		"****** 1. row ******\nid: a\n****** 2. row ******\nid: b": "one field on each line",
		"   id = a\n\n   id = b":                                   "one field on each line",
	} {
		for _, column := range []string{"", "id"} {
			sourcetest.AssertRefused(t, sourcetest.Piped(text, column), message)
		}
	}
}

func TestKeysThatResembleOtherFormats(t *testing.T) {
	for _, keys := range [][]string{
		{"Ann Lee", "Bob Ray", "Joe  Kim"},
		{"2024-01-02 10:00", "2024-01-03 11:00"},
		{"<a1@example.com>", "<b2@example.com>"},
		{"<http://example.com/>", "<http://example.com/a/>"},
		{"<unk>", "<pad>"},
		{"[2001:db8::1]", "[::1]"},
		{"-", "--", "-+-", "a"},
		{"12e4567", "1e99", "1.5e-3"},
	} {
		sourcetest.AssertItems(t, sourcetest.Piped(strings.Join(keys, "\n"), ""), keys...)
	}
}

func TestExponents(t *testing.T) {
	for cell, whole := range map[string]string{
		"1.2345678E7": "12345678", "1.0E7": "10000000", "1.23456789E11": "123456789000", "1e+05": "100000",
		"-1.2e+07": "-12000000", "1,2345678E+07": "12345678", "1.234500000000000000e+04": "12345",
	} {
		sourcetest.AssertItems(t, sourcetest.Piped("n;id\nx;"+cell, "id"), cell, whole)
	}
	for _, cell := range []string{
		"1.23457E+11", "1E+11", "1e+11", "1.23E+08", "1.23457e+06", "1.0e+06", "1.2345678901234568E18", "1.2345678901234568e+18",
	} {
		sourcetest.AssertRefused(t, sourcetest.Piped("n;id\nx;"+cell, "id"), "rounded away")
	}
}

func TestBackslashesInCells(t *testing.T) {
	for _, row := range []string{`1,"CORP\\alice"`, `1,CORP\\alice`} {
		sourcetest.AssertItems(t, sourcetest.Piped("n,id\n"+row, "id"), `CORP\\alice`, `CORP\alice`)
	}
	items, _, err := sourcetest.ReadAll(t, sourcetest.Piped("n\tid\n1\t\"a\"\"\\\\b\"", "id"))
	require.NoError(t, err)
	assert.Contains(t, items, `a"\b`)
}
