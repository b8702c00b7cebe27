package text

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/rivo/uniseg"

	"github.com/weir/weir/source/stream"
)

// headLines is how many lines are looked at to choose a format and to find a header.
const headLines = 100

const (
	adviceLines  = "or pass --lines if each line is one key"
	adviceColumn = "choose one with --column, " + adviceLines
	adviceExport = "export it as CSV or JSON, " + adviceLines
)

// chooseParser picks the format from head, which is the first chunk of the text.
func chooseParser(head []byte, options Options, keys *keyAdder) (parser, error) {
	if options.Lines {
		return eachLine(keys.addLiteralLine), nil
	}
	first := firstLines(head)
	jsonLines := eachLine(newJSONReader(options.Column, keys).addLine)
	if options.Column != "" && startsJSONObject(first[0]) {
		return jsonLines, nil
	}
	if name := foreignFormat(first); name != "" {
		return nil, fmt.Errorf("this is %s, which weir does not read: %s", name, adviceExport)
	}
	drawn, drawnErr := findDrawnTable(first, options.Column, keys)
	if drawn != nil {
		return drawn.parse, nil
	}
	if options.Column == "" {
		return eachLine(keys.addLine), cmp.Or(drawnErr, refuseJSON(first), refuseTable(head, options.Name), refuseAligned(first))
	}
	table, err := findTable(head, options.Column, keys)
	switch {
	case err == nil && (table.delimiter != '|' || !errors.Is(drawnErr, errNoDrawnHeader)):
		// Whatever looked like a drawn table is only a title above this one.
		return table.parse, nil
	case slices.ContainsFunc(first, startsJSONObject):
		return jsonLines, nil // its error will name the stray line above the objects
	case slices.ContainsFunc(first, startsJSONDocument):
		return nil, errTextAboveJSON
	}
	return nil, cmp.Or(drawnErr, refuseAligned(first), err)
}

// foreignFormats are those whose lines would pass for keys, although none is one.
// Each pattern is matched against the first lines, trimmed and each ended by an LF.
var foreignFormats = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{"XML or HTML", regexp.MustCompile(`(?is)\A<(\?xml|!doctype|!--|[a-z][\w.-]*(:[a-z][\w.-]*)?(>|\s[^<>]*=).*(</[a-z][\w:.-]*>|["' ]/>))`)},
	{"RTF", regexp.MustCompile(`\A\{\\rtf`)},
	{"PDF", regexp.MustCompile(`\A%PDF-\d`)},
	{"YAML", regexp.MustCompile(`\A(---\n)?(\w+:\n)?- .*\n((- |\w+: ).*\n)+\z`)},
	{"a SQL dump", regexp.MustCompile(`(?m)^(-- (MySQL|MariaDB|PostgreSQL database) dump|INSERT INTO \S+.* VALUES ?\()`)},
	{"a result with one field on each line", regexp.MustCompile(`(?m)^(\+?[-─┌]+\[ RECORD 1 \]|\*+ 1\. row \*+$)|\A(\w+ =( .*)?\n){2,}\z`)},
}

// foreignFormat names the format of the first lines, if it is one that weir cannot read.
func foreignFormat(first [][]byte) string {
	const longest = 1000 // of each line, to bound the work of matching
	var head []byte
	for _, line := range first {
		line = trim(line)
		head = append(append(head, line[:min(len(line), longest)]...), '\n')
	}
	for _, format := range foreignFormats {
		if format.pattern.Match(head) {
			return format.name
		}
	}
	return ""
}

var errTextAboveJSON = errors.New("other lines stand above this JSON array: remove them, " + adviceLines)

// refuseJSON fails if text that should hold one key a line has JSON in it.
func refuseJSON(first [][]byte) error {
	i := slices.IndexFunc(first, startsJSONObject)
	switch {
	case i < 0 && slices.ContainsFunc(first, startsLongArray):
		return errTextAboveJSON
	case i < 0:
		return nil
	}
	names, err := fieldNames(trim(first[i]))
	if err != nil {
		return errors.New("this looks like JSON, but is neither one array nor an object on each line: " + adviceExport)
	}
	return fmt.Errorf("this is JSON Lines with the columns %s: %s", stream.Listed(names), adviceColumn)
}

// refuseTable fails if text that should hold one key a line is a delimited table.
func refuseTable(head []byte, name string) error {
	headers := readHeaders(head, "")
	first := slices.IndexFunc(headers, func(h header) bool { return len(h.names) > 1 })
	if first < 0 {
		return nil
	}
	// Keys may hold the odd comma. In a table, most lines from the header on do, unless its cells span lines.
	delimited, hasMultilineCell := 0, false
	isMultiline := func(cell []byte) bool { return bytes.ContainsAny(cell, "\r\n") }
	for _, h := range headers {
		if len(h.names) > 1 {
			delimited++
			hasMultilineCell = hasMultilineCell || slices.ContainsFunc(h.names, isMultiline)
		}
	}
	isMostlyDelimited := 2*delimited > len(headers)-first && (delimited > 1 || first == 0)
	if isNamedAsTable(name) || hasMultilineCell || isMostlyDelimited {
		return errSeveralColumns(likelyNames(headers))
	}
	return nil
}

func errSeveralColumns(names [][]byte) error {
	return fmt.Errorf("this is a table with the columns %s: %s", stream.Listed(names), adviceColumn)
}

// refuseAligned fails if the lines are a table whose columns are lined up with spaces, or with
// bars that findDrawnTable could make nothing of. Where such a cell ends cannot be told for sure.
func refuseAligned(first [][]byte) error {
	withBars := 0
	for _, line := range first {
		if bytes.ContainsAny(line, boxBars) {
			withBars++
		}
	}
	switch {
	case 2*withBars > len(first):
		return errNoDrawnHeader
	case hasGutter(first):
		return errors.New("this is a table whose columns are lined up with spaces, so a cell's end is uncertain: " + adviceExport)
	}
	return nil
}

// innerSpaces matches a run of spaces after some text.
var innerSpaces = regexp.MustCompile(`[^ ]( +)`)

// hasGutter reports whether three quarters of the lines have a gap between words at the same
// place. Keys such as "2024-01-02 10:00" do too, so the gap must also be padding: wider than
// one space in the first of those lines, which would be the header, or in half of them.
func hasGutter(first [][]byte) bool {
	const longest = 1000
	type gutter struct {
		lines, padded int
		startsPadded  bool
	}
	var gutters [longest]gutter
	for _, line := range first {
		line = bytes.TrimRight(line[:min(len(line), longest)], " ")
		for _, gap := range innerSpaces.FindAllSubmatchIndex(line, -1) {
			start, width := uniseg.StringWidth(string(line[:gap[2]])), gap[3]-gap[2]
			for place := start; place < min(start+width, longest); place++ {
				g := &gutters[place]
				g.lines++
				if width > 1 {
					g.padded++
					g.startsPadded = g.startsPadded || g.lines == 1
				}
			}
		}
	}
	return slices.ContainsFunc(gutters[:], func(g gutter) bool {
		return g.lines > 1 && 4*g.lines >= 3*len(first) && (g.startsPadded || 2*g.padded >= g.lines)
	})
}
