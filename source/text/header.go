package text

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/source/stream"
)

const (
	delimiters = ",\t;|"
	// headLines is how far down a header is looked for.
	headLines = 100
)

// header is a line read as the names of a table's columns.
type header struct {
	start     int // its offset in the text
	delimiter byte
	names     [][]byte
	columns   []int // those with the wanted name; if there are several, all are read
}

// readHeader reads the row at start with the delimiter that finds the column, or else the most names.
func readHeader(head []byte, start int, column string) (best header) {
	for _, delimiter := range []byte(delimiters) {
		cells, _, err := splitRow(nil, head[start:], delimiter, false)
		if err != nil {
			cells, _, _ = splitRow(nil, head[start:], delimiter, true)
		}
		h := header{start: start, delimiter: delimiter}
		for i, cell := range cells {
			h.names = append(h.names, bytes.Clone(cellName(cell)))
			if column != "" && bytes.EqualFold(h.names[i], trim([]byte(column))) {
				h.columns = append(h.columns, i)
			}
		}
		if found, had := h.hasColumn(), best.hasColumn(); found && !had || found == had && len(h.names) > len(best.names) {
			best = h
		}
	}
	return best
}

func (h header) hasColumn() bool { return len(h.columns) > 0 }

// readHeaders reads each of the first lines that are not blank as if it were the header.
func readHeaders(head []byte, column string) (headers []header) {
	for start, line := range lines(head) {
		if len(trim(line)) > 0 {
			if headers = append(headers, readHeader(head, start, column)); len(headers) == headLines {
				break
			}
		}
	}
	return headers
}

// findTable finds the header that names the column, below any title.
func findTable(head []byte, column string, keys *keyReader) (*table, error) {
	headers := readHeaders(head, column)
	i := slices.IndexFunc(headers, header.hasColumn)
	if i < 0 {
		return nil, stream.ErrNoColumn(column, likelyNames(headers))
	}
	h := headers[i]
	if h.columns[0] == 0 && countFilled(h.names) == 1 { // perhaps a title that is the column's name too
		next := slices.IndexFunc(headers[i:], func(h header) bool { return countFilled(h.names) > 1 })
		if next > 0 && headers[i+next].hasColumn() {
			h = headers[i+next]
		}
	}
	for _, later := range headers {
		if later.start > h.start && later.hasColumn() && h.isTitleOf(later, head) {
			h = later
		}
	}
	h.columns = h.withRivalColumns(headers)
	return &table{keyReader: keys, header: h}, nil
}

// isTitleOf reports whether the text from a later header on cannot be h's rows,
// as it is too wide, or goes by another delimiter.
func (h header) isTitleOf(later header, head []byte) bool {
	if later.delimiter == h.delimiter {
		return countFilled(later.names) > len(h.names)
	}
	lead := 0
	for _, line := range firstLines(head[later.start:], headLines) {
		lead += min(1, bytes.Count(line, []byte{later.delimiter})) - min(1, bytes.Count(line, []byte{h.delimiter}))
	}
	return lead > 0
}

// withRivalColumns allows for h being a note above the header, such as "Sorted by,id". That
// cannot be told from a header above a row with such a value, so both readings' columns are read.
func (h header) withRivalColumns(headers []header) []int {
	columns := h.columns
	for _, row := range headers {
		if row.start > h.start && row.delimiter == h.delimiter && couldBeHeader(row, h) {
			columns = slices.Concat(columns, row.columns)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(columns)))
}

// couldBeHeader reports whether a row is as full as the note above it, and has no number for a name.
func couldBeHeader(row, note header) bool {
	isNumber := func(name []byte) bool { return len(name) > 0 && countDigits(name) == len(name) }
	filled, noted := countFilled(row.names), countFilled(note.names)
	return filled > noted || filled == noted && !slices.ContainsFunc(row.names, isNumber)
}

// likelyNames picks the first row that is as wide as most rows are, and is not a padded title.
func likelyNames(headers []header) [][]byte {
	rowsOfWidth, width := map[int]int{}, 0
	for _, h := range headers {
		n := len(h.names)
		if rowsOfWidth[n]++; n > 1 && rowsOfWidth[n] >= rowsOfWidth[width] {
			width = n
		}
	}
	for _, h := range headers {
		if len(h.names) >= width-1 && countFilled(h.names) > max(1, width/2) {
			return h.names
		}
	}
	return headers[0].names
}

// refuseTable fails if text that should hold one key a line looks like a table.
func refuseTable(head []byte, ext string) error {
	const advice = "choose one with --column, or pass --lines if each line is one key"
	for _, line := range firstLines(head, headLines) {
		if startsJSONObject(line) && json.Valid(line) {
			return fmt.Errorf("this is JSON Lines with the columns %s: %s", stream.Listed(jsonNames(line)), advice)
		} else if startsJSONObject(line) {
			return errors.New("this looks like JSON, but not JSON Lines: convert it with jq -c, or pass --lines if each line is one key")
		}
	}
	headers := readHeaders(head, "")
	first := slices.IndexFunc(headers, func(h header) bool { return len(h.names) > 1 })
	if first < 0 {
		return nil
	}
	// Keys may hold the odd comma. In a table, most lines from the header on do, unless its cells span lines.
	split, hasTallCell := 0, false
	for _, h := range headers {
		if len(h.names) > 1 {
			split++
			hasTallCell = hasTallCell || slices.ContainsFunc(h.names, func(name []byte) bool { return bytes.ContainsAny(name, "\r\n") })
		}
	}
	if ext == ".csv" || ext == ".tsv" || hasTallCell || 2*split > len(headers)-first && (split > 1 || first == 0) {
		return fmt.Errorf("this is a table with the columns %s: %s", stream.Listed(likelyNames(headers)), advice)
	}
	return nil
}
