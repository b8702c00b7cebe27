package text

import (
	"bytes"
	"slices"

	"github.com/weir/weir/source/stream"
)

// delimiters are the bytes that may part a table's cells.
const delimiters = ",\t;|"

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
		for _, cell := range cells {
			h.names = append(h.names, bytes.Clone(cellName(cell)))
		}
		h.columns = columnsNamed(h.names, column)
		if found, had := h.hasColumn(), best.hasColumn(); found && !had || found == had && len(h.names) > len(best.names) {
			best = h
		}
	}
	return best
}

// columnsNamed finds every column with the name, in any letter case.
func columnsNamed(names [][]byte, column string) (columns []int) {
	for i, name := range names {
		if column != "" && bytes.EqualFold(name, trim([]byte(column))) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (h header) hasColumn() bool { return len(h.columns) > 0 }

// readHeaders reads each of the first lines that are not blank as if it were the header.
func readHeaders(head []byte, column string) (headers []header) {
	for start, line := range lines(head) {
		if len(trim(line)) > 0 {
			headers = append(headers, readHeader(head, start, column))
		}
		if len(headers) == headLines {
			break
		}
	}
	return headers
}

// findTable finds the header that names the column, below any title.
func findTable(head []byte, column string, keys *keyAdder) (*table, error) {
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
	h.columns = h.withAlternativeColumns(headers)
	return &table{keys: keys, header: h}, nil
}

// isTitleOf reports whether the text from a later header on cannot be h's rows,
// as it is too wide, or goes by another delimiter.
func (h header) isTitleOf(later header, head []byte) bool {
	if later.delimiter == h.delimiter {
		return countFilled(later.names) > len(h.names)
	}
	lead := 0 // how many more lines have the later header's delimiter than h's
	for _, line := range firstLines(head[later.start:]) {
		line = trim(line)
		lead += min(1, bytes.Count(line, []byte{later.delimiter})) - min(1, bytes.Count(line, []byte{h.delimiter}))
	}
	return lead > 0
}

// withAlternativeColumns allows for h being a note above the header, such as "Sorted by,id". That
// cannot be told from a header above a row with such a value, so both readings' columns are read.
func (h header) withAlternativeColumns(headers []header) []int {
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

// likelyNames guesses the header for an error message. It picks the first row
// that is about as wide as most rows are, and is not a title padded with empty cells.
func likelyNames(headers []header) [][]byte {
	rowsOfWidth, width := map[int]int{}, 0
	for _, h := range headers {
		n := len(h.names)
		rowsOfWidth[n]++
		if n > 1 && rowsOfWidth[n] >= rowsOfWidth[width] {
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
