package text

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir/weir/source/stream"
)

// keyAdder adds a key that was found in text, in every form that it may stand for. An export
// may have quoted, escaped, padded or formatted the key, or it may really look like that.
type keyAdder struct {
	out *stream.Stream
	// These buffers are reused from key to key. Each step has its own, as one's result is the next one's input.
	unquoted, unescaped, decoded, digits []byte
}

// isPlain reports whether a key has only one reading. Nearly all do.
func isPlain(key []byte) bool {
	var found byte
	rest := key
	for ; len(rest) >= 4; rest = rest[4:] { // four at a time, as every byte of every key comes through here
		found |= byteClasses[rest[0]] | byteClasses[rest[1]] | byteClasses[rest[2]] | byteClasses[rest[3]]
	}
	for _, c := range rest {
		found |= byteClasses[c]
	}
	return len(key) > 0 && found&special == 0 && (found&numberMark == 0 || found&letter != 0)
}

// The classes of byte that isPlain tells apart.
const (
	special    = 1 << iota // space, quotes, backslash and all that is not ASCII
	numberMark             // found in a formatted number
	letter                 // never found in one
)

var byteClasses = func() (classes [256]byte) {
	for c := range classes {
		switch {
		case c <= ' ' || c >= utf8.RuneSelf || strings.ContainsRune(`"'\`, rune(c)):
			classes[c] = special
		case strings.ContainsRune(".,+", rune(c)):
			classes[c] = numberMark
		case !strings.ContainsRune("0123456789-eE", rune(c)):
			classes[c] = letter
		}
	}
	return classes
}()

// trim removes spaces, zero-width spaces and the byte-order marks of joined files.
func trim(text []byte) []byte {
	if len(text) > 0 && isVisibleASCII(text[0]) && isVisibleASCII(text[len(text)-1]) {
		return text
	}
	return bytes.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' })
}

func isVisibleASCII(c byte) bool { return c > ' ' && c < utf8.RuneSelf }

// addWithTrimmed adds a key as written and trimmed, and returns it trimmed.
func (k *keyAdder) addWithTrimmed(key []byte) []byte {
	k.out.Add(key)
	trimmed := trim(key)
	if len(trimmed) > 0 {
		k.out.AddForm(trimmed, key)
	}
	return trimmed
}

// addLiteralLine adds a line that the user has declared to be one key.
func (k *keyAdder) addLiteralLine(line []byte) error {
	if len(trim(line)) > 0 {
		k.addWithTrimmed(line)
	}
	return nil
}

// addLine adds a line, which may be the only column of a CSV, TSV or JSON Lines export.
func (k *keyAdder) addLine(line []byte) error {
	if isPlain(line) {
		k.out.Add(line)
		return nil
	}
	if len(trim(line)) == 0 {
		return nil
	}
	if err := k.addMaybeQuoted(line); err != nil {
		return fmt.Errorf("%w; or pass --lines to take each line as it is", err)
	}
	return nil
}

// addMaybeQuoted adds text whose quotes and backslashes may or may not be part of the key.
func (k *keyAdder) addMaybeQuoted(text []byte) error {
	if err := k.addUnquotedCell(text); err != nil {
		return err
	}
	text = trim(text)
	if len(text) == 0 || text[0] != '"' {
		return nil
	}
	if bytes.IndexByte(text, '\\') >= 0 && jsontext.Value(text).IsValid(jsontext.AllowInvalidUTF8(true)) {
		k.out.ExpectForm()
		if err := k.addJSONString(text); err != nil || closingQuote(text) != len(text)-1 {
			return err
		}
	}
	switch closingQuote(text) {
	case len(text) - 1:
		k.out.ExpectForm()
		return k.addUnquotedCell(k.unquote(text))
	case -1:
		return fmt.Errorf("%s opens a quote that it does not close: if this is CSV, give it a header and pass --column", stream.Quoted(text))
	}
	return nil
}

// addUnquotedCell adds text whose backslashes may or may not be escapes. CSV has none,
// but MySQL's INTO OUTFILE and other exporters write them in it all the same.
func (k *keyAdder) addUnquotedCell(text []byte) error {
	if err := k.addValue(text); err != nil {
		return err
	}
	if bytes.IndexByte(text, '\\') >= 0 {
		k.addUnescaped(text)
	}
	return nil
}

// addJSONString adds the text that a valid string literal stands for.
func (k *keyAdder) addJSONString(literal []byte) (err error) {
	k.decoded, err = jsontext.AppendUnquote(k.decoded[:0], literal)
	switch {
	case err != nil && !utf8.Valid(literal):
		return errNotUTF8(literal)
	case err != nil:
		return fmt.Errorf("%s has half of a surrogate pair, which stands for no text: export it again as UTF-8", stream.Quoted(literal))
	}
	k.addWithTrimmed(k.decoded)
	return nil
}

// addValue adds a key that is free of its file's quoting, and undoes what a spreadsheet may have done.
func (k *keyAdder) addValue(key []byte) error {
	if !utf8.Valid(key) {
		return errNotUTF8(key)
	}
	key = k.addWithTrimmed(key)
	if err := k.addExponent(key); err != nil {
		return err
	}
	if inner, ok := bytes.CutPrefix(key, []byte(`="`)); ok { // ="007" and '007 keep a spreadsheet from seeing a number
		k.out.AddForm(bytes.TrimSuffix(inner, []byte(`"`)), key)
	} else if len(key) > 1 && key[0] == '\'' {
		k.out.AddForm(bytes.TrimSuffix(key[1:], []byte("'")), key)
	}
	k.addWholeNumber(key)
	return nil
}

func errNotUTF8(key []byte) error {
	return fmt.Errorf("%s is not UTF-8: convert the file, as in --exec 'iconv -f WINDOWS-1252 -t UTF-8 FILE'", stream.Quoted(key))
}

// addUnescaped undoes the escapes of PostgreSQL's COPY and of the mysql client, if the text has no others.
func (k *keyAdder) addUnescaped(text []byte) {
	const escapes, meanings = `\tnr0bfv`, "\\\t\n\r\x00\b\f\v"
	k.unescaped = k.unescaped[:0]
	for rest := text; ; {
		before, after, found := bytes.Cut(rest, []byte(`\`))
		k.unescaped = append(k.unescaped, before...)
		if !found {
			break
		}
		if len(after) == 0 || strings.IndexByte(escapes, after[0]) < 0 {
			return
		}
		k.unescaped, rest = append(k.unescaped, meanings[strings.IndexByte(escapes, after[0])]), after[1:]
	}
	k.out.AddForm(k.unescaped, text)
	if trimmed := trim(k.unescaped); len(trimmed) > 0 {
		k.out.AddForm(trimmed, k.unescaped)
	}
}

// unquote returns the content of a quoted CSV cell, valid until the next call.
func (k *keyAdder) unquote(cell []byte) []byte {
	k.unquoted = appendUnquoted(k.unquoted[:0], cell)
	return k.unquoted
}
