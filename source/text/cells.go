package text

import (
	"bytes"
	"errors"
	"fmt"
)

const maxCells = 1 << 16

var (
	errTooWide    = fmt.Errorf("the row has more than %d cells", maxCells)
	errOpenQuote  = errors.New("a quote never closes: the file is cut short, or a cell's quotes are not doubled")
	errAfterQuote = errors.New(`a cell goes on after its closing quote: a quote inside a cell must be doubled ("")`)
)

// splitRow appends the cells of text's first row, quotes and all, and returns the text after it.
//
// It stands in for encoding/csv, which allocates for each row and hides how a cell was
// quoted. docs/design.md has the figures.
//
// If quotes are optional, they count only where they enclose a whole cell with
// no delimiter in it. Elsewhere they are text, and cannot swallow other cells.
func splitRow(cells [][]byte, text []byte, delimiter byte, quotesOptional bool) (_ [][]byte, rest []byte, err error) {
	for len(cells) < maxCells {
		end, err := quotedCellEnd(text, delimiter, quotesOptional)
		if err != nil {
			return cells, nil, err
		}
		for end < len(text) && !endsCell(text[end], delimiter) {
			end++
		}
		cells = append(cells, text[:end])
		if end == len(text) {
			return cells, nil, nil
		}
		if text[end] != delimiter {
			return cells, bytes.TrimLeft(text[end:], "\r\n"), nil
		}
		text = text[end+1:]
	}
	return cells, nil, errTooWide
}

func endsCell(c, delimiter byte) bool { return c == delimiter || c == '\n' || c == '\r' }

// quotedCellEnd returns the length of text's first cell, or 0 if it is not quoted.
func quotedCellEnd(text []byte, delimiter byte, quotesOptional bool) (int, error) {
	start := skipSpaces(text, 0)
	if start == len(text) || text[start] != '"' {
		return 0, nil
	}
	if quotesOptional {
		text = text[:indexFrom(text, start, delimiter)]
	}
	closing := closingQuote(text[start:])
	end := skipSpaces(text, start+closing+1)
	switch {
	case closing > 0 && (end == len(text) || endsCell(text[end], delimiter)):
		return end, nil
	case quotesOptional:
		return 0, nil
	case closing < 0:
		return 0, errOpenQuote
	}
	return 0, errAfterQuote
}

// indexFrom returns the index of the next c, or the length of the text.
func indexFrom(text []byte, start int, c byte) int {
	if i := bytes.IndexByte(text[start:], c); i >= 0 {
		return start + i
	}
	return len(text)
}

func skipSpaces(text []byte, i int) int {
	for i < len(text) && text[i] == ' ' {
		i++
	}
	return i
}

// closingQuote finds the partner of the quote that text starts with, or returns -1.
func closingQuote(text []byte) int {
	for i := 1; ; i += 2 {
		i = indexFrom(text, i, '"')
		if i == len(text) {
			return -1
		}
		if i+1 == len(text) || text[i+1] != '"' {
			return i
		}
	}
}

func isQuoted(cell []byte) bool {
	return len(cell) > 1 && cell[0] == '"' && closingQuote(cell) == len(cell)-1
}

func appendUnquoted(dst, cell []byte) []byte {
	for rest := cell[1 : len(cell)-1]; ; {
		before, after, found := bytes.Cut(rest, []byte(`""`))
		dst = append(dst, before...)
		if !found {
			return dst
		}
		dst, rest = append(dst, '"'), after
	}
}

// cellName returns a cell as a column's name: without quotes or spaces around it.
func cellName(cell []byte) []byte {
	cell = trim(cell)
	if isQuoted(cell) {
		return trim(appendUnquoted(nil, cell))
	}
	return cell
}

func isBlank(cell []byte) bool {
	cell = trim(cell)
	return len(cell) == 0 || string(cell) == `""`
}

func countFilled(cells [][]byte) (n int) {
	for _, cell := range cells {
		if !isBlank(cell) {
			n++
		}
	}
	return n
}
