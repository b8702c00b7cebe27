package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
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
		return nil, errNoColumn(column, likelyNames(headers))
	}
	h := headers[i]
	if h.columns[0] == 0 && countFilled(h.names) == 1 { // perhaps a title that is the column's name too
		next := slices.IndexFunc(headers[i:], func(h header) bool { return countFilled(h.names) > 1 })
		if next > 0 && headers[i+next].hasColumn() {
			h = headers[i+next]
		}
	}
	return &table{keyReader: keys, header: h}, nil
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
			return fmt.Errorf("this is JSON Lines with the columns %s: %s", listed(jsonNames(line)), advice)
		} else if startsJSONObject(line) {
			return errors.New("this looks like JSON, but not JSON Lines: convert it with jq -c, or pass --lines if each line is one key")
		}
	}
	headers := readHeaders(head, "")
	first := slices.IndexFunc(headers, func(h header) bool { return len(h.names) > 1 })
	if first < 0 {
		return nil
	}
	// Keys may hold the odd comma. In a table, most lines from the header on do.
	split := 0
	for _, h := range headers {
		if len(h.names) > 1 {
			split++
		}
	}
	if ext == ".csv" || ext == ".tsv" || 2*split > len(headers)-first && (split > 1 || first == 0) {
		return fmt.Errorf("this is a table with the columns %s: %s", listed(likelyNames(headers)), advice)
	}
	return nil
}
