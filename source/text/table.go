package text

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// table takes one column from the rows of CSV or TSV.
type table struct {
	keys *keyAdder
	header
	isInBody  bool     // the header has been passed
	cells     [][]byte // reused from row to row
	lastWidth int      // of the row before
}

func (t *table) parse(text []byte, isLast bool) ([]byte, error) {
	if !t.isInBody {
		if rest, err := eachLine(t.addRowAboveHeader)(text[:t.start], true); err != nil {
			return text[t.start-len(rest):], err
		}
		text = text[t.start:]
	}
	for len(text) > 0 {
		var rest []byte
		var err error
		t.cells, rest, err = splitRow(t.cells[:0], text, t.delimiter, t.mayLackQuoting() && t.isWholeRow(text))
		// The row may go on in the next chunk if a quote is open. Where quotes are optional,
		// one may yet close, until the next delimiter shows that it does not.
		mayGoOn := errors.Is(err, errOpenQuote) || err == nil && t.mayLackQuoting() && bytes.IndexByte(rest, t.delimiter) < 0
		if mayGoOn && !isLast && t.isInBody {
			return text, nil
		}
		if err == nil && t.isInBody {
			err = t.addRow(t.cells)
		}
		if err != nil {
			return text, err
		}
		text, t.isInBody = rest, true
	}
	return nil, nil
}

// mayLackQuoting is true for the delimiters of database clients, which print quotes as they are.
func (t *table) mayLackQuoting() bool { return t.delimiter == '\t' || t.delimiter == '|' }

// isWholeRow reports whether text's first line has the header's width if quotes mean nothing.
func (t *table) isWholeRow(text []byte) bool {
	width := 1
	for _, c := range text {
		if c == t.delimiter {
			width++
		} else if c == '\n' || c == '\r' {
			break
		}
	}
	return width == len(t.names)
}

// addRowAboveHeader adds a line above the header if it could be a row, as in a file that was sorted.
func (t *table) addRowAboveHeader(line []byte) error {
	cells, _, _ := splitRow(nil, line, t.delimiter, false)
	if len(cells) != len(t.names) || countFilled(cells) < min(2, len(cells)) {
		return nil
	}
	return t.addColumns(cells)
}

func (t *table) addRow(cells [][]byte) error {
	if t.isBlankRow(cells) || t.isFooter(cells) {
		return nil
	}
	if err := t.checkWidth(cells); err != nil {
		return err
	}
	if isReorderedHeader(t.names, t.columns[0], cells) {
		return errSecondHeader
	}
	return t.addColumns(cells)
}

func (t *table) isBlankRow(cells [][]byte) bool {
	if len(t.names) == 1 && string(cells[0]) == `""` { // how an empty key is exported
		return false
	}
	for _, cell := range cells {
		if len(cell) > 0 && byteClasses[cell[0]]&special == 0 || !isBlank(cell) {
			return false
		}
	}
	return true
}

// isFooter recognises the "(3 rows)" under psql's unaligned output, where it is too short to hold a key.
func (t *table) isFooter(cells [][]byte) bool {
	return len(cells) == 1 && t.columns[0] > 0 && footer.Match(cells[0])
}

// checkWidth refuses a row whose cells may have slipped into other columns.
// Rows may leave out cells after the key, or all end in the same spare delimiters.
func (t *table) checkWidth(cells [][]byte) error {
	width, previous := len(cells), t.lastWidth
	t.lastWidth = width
	const advice = "a cell that holds a delimiter or a line break must be in quotes"
	switch {
	case width <= t.columns[len(t.columns)-1], width > len(t.names) && countFilled(cells[len(t.names):]) > 0:
		return fmt.Errorf("the header has %d cells and this row has %d: %s", len(t.names), width, advice)
	case previous > 0 && width != previous && max(width, previous) > len(t.names):
		return fmt.Errorf("the header has %d cells, this row %d and the row before it %d: %s", len(t.names), width, previous, advice)
	}
	return nil
}

var errSecondHeader = errors.New("this is a second header, with the columns in another order: give all parts of the file the same columns")

// isReorderedHeader spots where two files with different columns were joined: the key's
// cell holds another column's name, and some other cell holds the name of the key's column.
func isReorderedHeader(names [][]byte, column int, cells [][]byte) bool {
	key := trim(cells[column])
	if len(key) > 1 && key[0] == '"' {
		key = bytes.Trim(key, `"`)
	}
	for _, name := range names {
		if len(name) == len(key) && len(key) > 0 && bytes.EqualFold(name, key) && !bytes.EqualFold(name, names[column]) {
			return slices.ContainsFunc(cells, func(cell []byte) bool { return bytes.EqualFold(cellName(cell), names[column]) })
		}
	}
	return false
}

func (t *table) addColumns(cells [][]byte) error {
	for _, column := range t.columns {
		if err := t.addCell(cells[column]); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) addCell(cell []byte) error {
	if isPlain(cell) {
		t.keys.out.Add(cell)
		return nil
	}
	trimmed := trim(cell)
	switch {
	case len(trimmed) == 0:
		t.keys.out.Summary.Nulls++
		return nil
	case t.mayLackQuoting():
		return t.keys.addMaybeQuoted(cell)
	case isQuoted(trimmed):
		cell = t.keys.unquote(trimmed)
		if isPlain(cell) {
			t.keys.out.Add(cell)
			return nil
		}
		if bytes.Contains(cell, []byte("\r\n")) { // the file's line ends may have been converted
			t.keys.out.Add(bytes.ReplaceAll(cell, []byte("\r\n"), []byte("\n")))
			t.keys.out.ExpectForm()
		}
	case len(t.names) == 1: // with no delimiter to tell, this may be TSV
		return t.keys.addMaybeQuoted(cell)
	}
	return t.keys.addUnquotedCell(cell)
}
