package text

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/weir/weir/source/stream"
)

// A drawn table has a rule under its header, and bars between its cells. It is what psql
// and mysql print for people to read, and how Markdown writes a table:
//
//	 n | id        +---+----+      | n | id |
//	---+----       | n | id |      |---|----|
//	 1 | a         +---+----+      | 1 | a  |
//	(1 row)        | 1 | a  |
//	               +---+----+
//
// Nothing in it is quoted, so a bar within a value is told from a border by its place.

const (
	boxBars    = "│┃║"
	ruleDashes = "-=:─━═"
	// ruleJoints are where a rule meets a bar.
	ruleJoints = "+|┌┬┐├┼┤└┴┘╭╮╰╯┏┳┓┡╇┩╒╤╕╞╪╡╘╧╛╔╦╗╠╬╣╚╩╝╟╫╢"
	// continuationMarks take the place of a cell's last space when its value is broken over lines or cut short.
	continuationMarks = "+↵.…"

	adviceUndrawn = "print CSV or TSV instead, as psql --csv and mysql --batch do"
)

var (
	errNoDrawnHeader = errors.New("this is a drawn table that does not start with one line of names and a rule: " +
		adviceUndrawn + ", " + adviceLines)

	// footer matches what clients print under a result, such as "(3 rows)" in any language.
	footer = regexp.MustCompile(`^(\(\d+ ?\D+\)|\d+ rows? in set.*|Time: [\d.,]+ ms.*|COMMIT|ROLLBACK)$`)
)

// isRule reports whether a line is made of dashes and joints, as a table's horizontal lines are.
func isRule(line []byte) bool {
	line = bytes.TrimSpace(line)
	if bytes.HasPrefix(line, []byte("|")) || bytes.Contains(line, []byte("- | -")) { // Markdown may pad its rule
		line = bytes.ReplaceAll(line, []byte(" "), nil)
	}
	// A delimited row such as "-|-" has dashes for values, and is no rule.
	isLong := bytes.Contains(line, []byte("---")) || bytes.ContainsAny(line, "+=─━═") || hasSides(line)
	return isLong && bytes.ContainsAny(line, "-=─━═") && len(bytes.Trim(line, ruleDashes+ruleJoints)) == 0
}

// drawnTable takes one column from a drawn table, or from several with the same header.
type drawnTable struct {
	keys *keyAdder

	header, rule []byte
	names        [][]byte
	columns      []int // those with the wanted name
	joints       []int // where on the screen the rule has its joints
	hasSides     bool  // each row starts and ends with a bar
	isBoxed      bool  // there are rules above the header and below the last row too
	isMarkdown   bool

	place       drawnPlace
	rowKeys     int  // the keys since the last rule
	hasRowRules bool // rules part the rows, so the lines between two rules are one row
	hasTallRow  bool // there were several keys between two rules
	cells       [][]byte
}

// drawnPlace says what the last line of a drawn table was.
type drawnPlace int

const (
	inTitle drawnPlace = iota
	afterHeader
	inBody
	afterRule // either the table's last line, or one between two rows
	afterTable
)

// findDrawnTable looks for a header with a rule under it. It returns neither a table nor an error if there is none.
func findDrawnTable(first [][]byte, column string, keys *keyAdder) (*drawnTable, error) {
	for i := 1; i < len(first); i++ {
		isBoxed := isRule(first[i-1]) && hasSides(first[i]) && bytes.ContainsAny(first[i-1], ruleJoints)
		if isBoxed && (i+1 == len(first) || !isRule(first[i+1])) {
			return nil, errNoDrawnHeader
		}
		var t *drawnTable
		switch {
		case isBoxed:
			t = newDrawnTable(first[i], first[i+1], keys)
		case isRule(first[i]) && !isRule(first[i-1]) && (hasBar(first[i-1]) || isPsqlColumn(first[i-1:])):
			t = newDrawnTable(first[i-1], first[i], keys)
		}
		if t == nil {
			continue
		}
		t.isBoxed = isBoxed
		if err := t.chooseColumns(column); err != nil {
			return nil, err
		}
		return t, nil
	}
	return nil, nil
}

func hasBar(line []byte) bool { return bytes.ContainsAny(line, "|"+boxBars) }

func hasSides(line []byte) bool {
	line = trim(line)
	left, size := utf8.DecodeRune(line)
	right, _ := utf8.DecodeLastRune(line[size:])
	return isBar(left) && isBar(right)
}

func isBar(r rune) bool { return r == '|' || r >= utf8.RuneSelf && strings.ContainsRune(boxBars, r) }

// isPsqlColumn tells psql's table of one column, which has no bars, from an underlined title.
// Its header is padded to the rule's width, and its rows start with a space.
func isPsqlColumn(lines [][]byte) bool {
	header, rule := lines[0], lines[1]
	return header[0] == ' ' && uniseg.StringWidth(string(header)) == utf8.RuneCount(rule) &&
		len(lines) > 2 && (lines[2][0] == ' ' || footer.Match(lines[2]))
}

// newDrawnTable returns nil if the rule's joints do not match the header's bars.
func newDrawnTable(header, rule []byte, keys *keyAdder) *drawnTable {
	t := &drawnTable{
		keys: keys, header: bytes.Clone(trim(header)), rule: bytes.Clone(rule),
		hasSides: hasSides(header), isMarkdown: bytes.Contains(rule, []byte("|")),
	}
	for place, r := range bytes.Runes(rule) {
		if strings.ContainsRune(ruleJoints, r) {
			t.joints = append(t.joints, place)
		}
	}
	cells := t.splitAtBars(header)
	if len(cells) != len(t.joints)+1 {
		return nil
	}
	for _, cell := range t.withoutSides(cells) {
		t.names = append(t.names, bytes.Clone(cellName(cell)))
	}
	return t
}

func (t *drawnTable) chooseColumns(column string) error {
	t.columns = columnsNamed(t.names, column)
	switch {
	case column == "" && len(t.names) == 1:
		t.columns = []int{0}
	case column == "":
		return errSeveralColumns(t.names)
	case len(t.columns) == 0:
		return stream.ErrNoColumn(column, t.names)
	}
	return nil
}

func (t *drawnTable) parse(text []byte, isLast bool) ([]byte, error) {
	rest, err := eachLine(t.addLine)(text, isLast)
	if err == nil && isLast && t.isBoxed && t.place < afterRule {
		return nil, errors.New("the table has no closing rule, so it is cut short or has no header: " + adviceUndrawn)
	}
	return rest, err
}

func (t *drawnTable) addLine(line []byte) error {
	trimmed := trim(line)
	switch {
	case len(trimmed) == 0:
		if t.place == inBody && t.isBareColumn() {
			t.keys.out.Summary.Nulls++
		}
	case t.place == afterHeader: // this is the rule under it
		t.place, t.rowKeys = inBody, 0
	case t.place != inBody && t.place != afterRule:
		return t.addOutsideLine(line)
	case t.isInnerRule(line):
		if t.place == afterRule { // this one is the top of another table
			t.place = afterTable
		} else {
			t.place = afterRule
		}
	case (line[0] == '(' || t.place == afterRule) && footer.Match(trimmed):
		t.place = afterTable
	default:
		return t.addRow(line)
	}
	return nil
}

// isBareColumn reports whether the table has one column and no bars at all.
func (t *drawnTable) isBareColumn() bool { return len(t.joints) == 0 }

// isInnerRule tells a rule from a row whose values are dashes, which starts with a bar or a space.
func (t *drawnTable) isInnerRule(line []byte) bool {
	if t.isBoxed {
		return !hasSides(line) && isRule(line)
	}
	return bytes.HasPrefix(line, t.rule[:1]) && !t.isMarkdown && isRule(line)
}

// addOutsideLine takes a line above or below the table, where another with the same header may start.
func (t *drawnTable) addOutsideLine(line []byte) error {
	switch {
	case t.isHeader(line):
		t.place = afterHeader
	case isRule(line) || footer.Match(trim(line)):
		return nil
	case t.isBareColumn(): // a second command's output may be keys as well
		return t.keys.addLine(line)
	case t.place == afterTable || hasBar(line):
		return fmt.Errorf("%s is outside the table, and may hold keys: %s", stream.Quoted(line), adviceUndrawn)
	}
	return nil
}

// isHeader ignores the padding, which depends on each table's values.
func (t *drawnTable) isHeader(line []byte) bool {
	return slices.EqualFunc(bytes.Fields(trim(line)), bytes.Fields(t.header), bytes.Equal)
}

func (t *drawnTable) addRow(line []byte) error {
	if t.place == afterRule {
		t.place, t.rowKeys, t.hasRowRules = inBody, 0, true
	}
	cells := t.splitAtBars(line)
	if len(cells) > len(t.joints)+1 {
		cells = t.splitAtJoints(line)
	}
	if len(cells) != len(t.joints)+1 {
		return fmt.Errorf("%s does not fit the table's columns, as when a value has a line break: %s", stream.Quoted(line), adviceUndrawn)
	}
	cells = t.withoutSides(cells)
	if len(trim(cells[t.columns[0]])) > 0 {
		t.rowKeys++
		t.hasTallRow = t.hasTallRow || t.rowKeys > 1
	}
	if t.hasRowRules && t.hasTallRow {
		return errors.New("a key is broken over lines, or a second table has other columns: " + adviceUndrawn)
	}
	if len(cells) > 1 && isReorderedHeader(t.names, t.columns[0], cells) {
		return errSecondHeader
	}
	for _, column := range t.columns {
		if t.isContinued(cells[column], line, column) {
			return fmt.Errorf("the key %s is broken over lines or cut short: %s", stream.Quoted(trim(cells[column])), adviceUndrawn)
		}
		if err := t.addCell(cells[column]); err != nil {
			return err
		}
	}
	return nil
}

// isContinued reports whether a cell ends in a mark where a space should be. With no bar after
// it, the last cell has no padding either, so there the mark is known by the line's width.
func (t *drawnTable) isContinued(cell, line []byte, column int) bool {
	last, _ := utf8.DecodeLastRune(cell)
	if t.isMarkdown || !strings.ContainsRune(continuationMarks, last) {
		return false
	}
	return t.hasSides || column < len(t.names)-1 || uniseg.StringWidth(string(line)) >= utf8.RuneCount(t.rule)
}

func (t *drawnTable) addCell(cell []byte) error {
	key := trim(cell)
	if len(key) == 0 {
		t.keys.out.Summary.Nulls++
		return nil
	}
	// Numbers are padded on the left. Text has one space there, and any more are its own.
	if countDigits(bytes.TrimPrefix(key, []byte("-"))) == 0 {
		key = bytes.TrimRight(bytes.TrimPrefix(cell, []byte(" ")), " ")
	}
	if isPlain(key) {
		t.keys.out.Add(key)
		return nil
	}
	return t.keys.addUnquotedCell(key)
}

// splitAtBars cuts a line at every bar. The cells are valid until the next split.
func (t *drawnTable) splitAtBars(line []byte) [][]byte {
	t.cells = t.cells[:0]
	for {
		i := bytes.IndexFunc(line, isBar)
		if i < 0 {
			t.cells = append(t.cells, line)
			return t.cells
		}
		_, size := utf8.DecodeRune(line[i:])
		t.cells, line = append(t.cells, line[:i]), line[i+size:]
	}
}

// splitAtJoints cuts a line only at the bars that stand under the rule's joints.
func (t *drawnTable) splitAtJoints(line []byte) [][]byte {
	t.cells = t.cells[:0]
	start, place, state := 0, 0, -1
	for rest := line; len(rest) > 0; {
		end := len(line) - len(rest)
		var character []byte
		var width int
		character, rest, width, state = uniseg.FirstGraphemeCluster(rest, state)
		if hasBar(character) && slices.Contains(t.joints, place) {
			t.cells, start = append(t.cells, line[start:end]), end+len(character)
		}
		place += width
	}
	t.cells = append(t.cells, line[start:])
	return t.cells
}

// withoutSides drops what stands before a row's first bar and after its last.
func (t *drawnTable) withoutSides(cells [][]byte) [][]byte {
	if t.hasSides {
		return cells[1 : len(cells)-1]
	}
	return cells
}
