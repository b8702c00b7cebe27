package text

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math/big"
	"regexp"
	"unicode/utf8"

	"github.com/weir/weir/source/stream"
)

var (
	jsonObjectStart = regexp.MustCompile(`^\{\s*("|\}?$)`)
	jsonArrayStart  = regexp.MustCompile(`^\[\s*(["{[]|$|-?\d+\s*(,|\]$))`)
	// smallExponent bounds the work of writing a number out in full.
	smallExponent = regexp.MustCompile(`^[-\d.]{1,40}[eE]\+?\d{1,2}$`)
)

func startsJSONObject(line []byte) bool { return jsonObjectStart.Match(line) }
func startsJSONArray(line []byte) bool  { return jsonArrayStart.Match(line) }

// jsonReader takes one field from each line of JSON Lines.
type jsonReader struct {
	*keyReader
	column []byte
}

func (j *jsonReader) addLine(line []byte) error {
	if line = trim(line); len(line) == 0 {
		return nil
	}
	if line[0] != '{' || !json.Valid(line) {
		return fmt.Errorf("%s is not one whole JSON object: JSON Lines has one on each line, as jq -c prints them", stream.Quoted(line))
	}
	found := false
	for name, value := range jsonFields(line) {
		if bytes.EqualFold(name, j.column) {
			found = true
			if err := j.addField(value); err != nil {
				return err
			}
		}
	}
	if !found {
		return stream.ErrNoColumn(string(j.column), jsonNames(line))
	}
	return nil
}

func (j *jsonReader) addField(value []byte) error {
	switch value[0] {
	case 'n':
		j.out.Summary.Nulls++
	case '"':
		return j.addJSONString(value)
	case '{', '[':
		return fmt.Errorf("%q holds %s, not a string or a number: pick the key out with jq, through --exec", j.column, stream.Quoted(value))
	default:
		j.out.Add(value)
		j.out.AddForm(wholeJSONNumber(value), value)
	}
	return nil
}

// wholeJSONNumber writes 12.0 and 1.2e1 as 12, and leaves other values alone.
func wholeJSONNumber(value []byte) []byte {
	if countDigits(value) < len(value) && bytes.ContainsAny(value, "eE") && smallExponent.Match(value) {
		if number, ok := new(big.Rat).SetString(string(value)); ok && number.IsInt() {
			return number.Num().Append(nil, 10)
		}
	}
	return withoutZeroFraction(value)
}

func (k *keyReader) addJSONString(literal []byte) error {
	if !utf8.Valid(literal) {
		return errNotUTF8(literal)
	}
	key := decodeJSONString(literal)
	if n := bytes.Count(key, []byte("\ufffd")); n > 0 &&
		n > bytes.Count(literal, []byte("\ufffd"))+bytes.Count(bytes.ToLower(literal), []byte(`\ufffd`)) {
		return errors.New(stream.Quoted(literal) + " has half of a surrogate pair, which stands for no text: export it again as UTF-8")
	}
	k.addSpaced(key)
	return nil
}

// decodeJSONString takes a valid string literal.
func decodeJSONString(literal []byte) []byte {
	if bytes.IndexByte(literal, '\\') < 0 {
		return literal[1 : len(literal)-1]
	}
	var text string
	_ = json.Unmarshal(literal, &text)
	return []byte(text)
}

// jsonFields yields the names and raw values of a valid JSON object, in order and with any repeats.
func jsonFields(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		var name []byte
		depth, valueStart := 0, 0
		for i := 1; i < len(object); i++ {
			switch c := object[i]; {
			case c == '"':
				end := jsonStringEnd(object, i)
				if valueStart == 0 {
					name = decodeJSONString(object[i : end+1])
				}
				i = end
			case c == '{' || c == '[':
				depth++
			case depth > 0:
				if c == '}' || c == ']' {
					depth--
				}
			case c == ':':
				valueStart = i + 1
			case (c == ',' || c == '}') && valueStart > 0:
				if !yield(bytes.TrimSpace(name), bytes.TrimSpace(object[valueStart:i])) {
					return
				}
				valueStart = 0
			}
		}
	}
}

func jsonStringEnd(text []byte, start int) int {
	i := start + 1
	for ; text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i
}

func jsonNames(object []byte) (names [][]byte) {
	for name := range jsonFields(object) {
		names = append(names, name)
	}
	return names
}
