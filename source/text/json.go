package text

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir/weir/source/stream"
)

var (
	jsonObjectStart = regexp.MustCompile(`^\{\s*("|\}?$)`)
	// jsonDocumentStart matches an array, or an object that is spread over lines. It leaves
	// alone keys that merely start with a bracket, such as "[x]" and "[2001:db8::1]".
	jsonDocumentStart = regexp.MustCompile(`^(\[\s*(["{[]|\]?$|(-?\d[\d.eE+-]*|null)\s*(,|\]$|$))|\{$)`)
)

func startsJSONObject(line []byte) bool { return jsonObjectStart.Match(trim(line)) }

func startsJSONDocument(text []byte) bool {
	first := firstLines(text)
	return len(first) > 0 && jsonDocumentStart.Match(trim(first[0]))
}

// startsLongArray reports whether a line opens an array of several elements. A key such as "[1]" does not.
func startsLongArray(line []byte) bool {
	return startsJSONDocument(line) && (string(trim(line)) == "[" || bytes.Contains(line, []byte(",")))
}

// jsonReader takes one field from each object in JSON Lines or in an array.
// It works on the text of each value, so no number passes through a float.
type jsonReader struct {
	keys   *keyAdder
	column []byte

	options jsontext.Options
	decoder jsontext.Decoder
	object  bytes.Buffer // the decoder reads a Buffer in place
	name    []byte
}

func newJSONReader(column string, keys *keyAdder) *jsonReader {
	// Only the key must be valid text, and every field with the key's name is read.
	options := json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return &jsonReader{keys: keys, column: []byte(column), options: options}
}

// addLine adds the key in one line of JSON Lines.
func (j *jsonReader) addLine(line []byte) error {
	line = trim(line)
	if len(line) == 0 {
		return nil
	}
	return j.addObject(line)
}

func (j *jsonReader) addObject(object []byte) error {
	found := false
	err := j.eachField(object, func(name []byte, value jsontext.Value) error {
		if !bytes.EqualFold(name, j.column) {
			return nil
		}
		found = true
		return j.addKey(value)
	})
	if err != nil || found {
		return err
	}
	names, _ := fieldNames(object) // it has just been parsed
	return stream.ErrNoColumn(string(j.column), names)
}

// eachField passes on an object's fields in order, with any repeats.
func (j *jsonReader) eachField(object []byte, take func(name []byte, value jsontext.Value) error) error {
	j.object = *bytes.NewBuffer(object)
	j.decoder.Reset(&j.object, j.options)
	opening, err := j.decoder.ReadToken()
	if err != nil || opening.Kind() != '{' {
		return errNotObject(object)
	}
	for j.decoder.PeekKind() != '}' {
		name, err := j.decoder.ReadValue()
		if err != nil {
			return errNotObject(object)
		}
		j.name, _ = jsontext.AppendUnquote(j.name[:0], name) // a name that is not valid text matches no column
		value, err := j.decoder.ReadValue()
		if err != nil {
			return errNotObject(object)
		}
		if err := take(bytes.TrimSpace(j.name), value); err != nil {
			return err
		}
	}
	_, err = j.decoder.ReadToken()
	if err != nil || j.decoder.InputOffset() != int64(len(object)) {
		return errNotObject(object)
	}
	return nil
}

func errNotObject(text []byte) error {
	return fmt.Errorf("%s is not one whole JSON object: give an array of objects, or one object on each line", stream.Quoted(text))
}

func fieldNames(object []byte) (names [][]byte, err error) {
	err = newJSONReader("", nil).eachField(object, func(name []byte, _ jsontext.Value) error {
		names = append(names, bytes.Clone(name))
		return nil
	})
	return names, err
}

func (j *jsonReader) addKey(value jsontext.Value) error {
	switch value.Kind() {
	case 'n':
		j.keys.out.Summary.Nulls++
	case '"':
		return j.keys.addJSONString(value)
	case '0':
		return j.keys.addJSONNumber(value)
	case '{', '[':
		return fmt.Errorf("the key %s is not a string or a number: export each key as a field of its own, at the top level", stream.Quoted(value))
	default:
		j.keys.out.Add(value)
	}
	return nil
}

// readDocument reads an array, or objects that are spread over lines. It holds one element at a time.
func (j *jsonReader) readDocument(r io.Reader) error {
	in := &documentInput{r: r}
	in.decoder = jsontext.NewDecoder(in, j.options)
	err := j.readValues(in.decoder)
	if in.err != nil {
		return in.err
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("line %d: the JSON is broken or cut short (%s): export it again, %s",
			in.lineAt(syntax.ByteOffset), syntax.Err.Error(), adviceLines)
	}
	if err != nil {
		return fmt.Errorf("line %d: %w", in.lineAt(in.decoder.InputOffset()), err)
	}
	return nil
}

func (j *jsonReader) readValues(decoder *jsontext.Decoder) error {
	for j.keys.out.Err == nil {
		var err error
		switch kind := decoder.PeekKind(); {
		case kind == '[' && decoder.StackDepth() == 0 && decoder.InputOffset() > 0 && len(j.column) == 0:
			return errors.New("a second JSON array starts here, so each may be a row or a key: join them into one, " + adviceLines)
		case kind == '[' && decoder.StackDepth() == 0, kind == ']':
			_, err = decoder.ReadToken()
		default:
			err = j.readElement(decoder)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return j.keys.out.Err
}

func (j *jsonReader) readElement(decoder *jsontext.Decoder) error {
	value, err := decoder.ReadValue()
	switch {
	case err != nil:
		return err
	case len(j.column) > 0 && value.Kind() != 'n':
		return j.addObject(value)
	case value.Kind() == '{':
		names, _ := fieldNames(value) // it has just been parsed
		return fmt.Errorf("this is JSON with the columns %s: %s", stream.Listed(names), adviceColumn)
	}
	return j.addKey(value)
}

// documentInput feeds a decoder. It counts lines for messages, and bounds what the decoder holds.
type documentInput struct {
	r       io.Reader
	decoder *jsontext.Decoder
	offset  int64
	breaks  int
	err     error // a failure to read, which is no fault of the JSON
}

func (in *documentInput) Read(p []byte) (int, error) {
	if in.offset-in.decoder.InputOffset() >= MaxLine {
		in.err = fmt.Errorf("a JSON value is over the limit of %d MiB: give one array of keys or of rows, with nothing around it", MaxLine>>20)
	}
	if in.err != nil {
		return 0, in.err
	}
	n, err := in.r.Read(p)
	in.offset += int64(n)
	in.breaks += bytes.Count(p[:n], []byte("\n"))
	if !errors.Is(err, io.EOF) {
		in.err = err
	}
	return n, err
}

// lineAt returns the line of an offset that the decoder has not yet passed.
func (in *documentInput) lineAt(offset int64) int {
	unread := in.decoder.UnreadBuffer()
	after := min(max(in.offset-offset, 0), int64(len(unread)))
	return 1 + in.breaks - bytes.Count(unread[int64(len(unread))-after:], []byte("\n"))
}
