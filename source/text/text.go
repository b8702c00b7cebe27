package text

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/weir/weir/source/stream"
)

// MaxLine is the length in bytes that a line, or a table's row, must stay under.
const MaxLine = 16 << 20

const chunkSize = 256 << 10

// A parser takes whole lines, and returns those it needs more text to understand.
// With an error, it returns the text from the faulty line on.
type parser func(text []byte, isLast bool) (rest []byte, err error)

// readText reads keys in the format that the first lines show.
func readText(r io.Reader, options Options, ext string, out *stream.Stream) error {
	var parse parser
	return feed(r, func(text []byte, isLast bool) (rest []byte, err error) {
		if parse == nil {
			if len(trim(text)) == 0 {
				return nil, nil
			}
			if parse, err = chooseParser(text, options, ext, out); err != nil {
				return text, err
			}
		}
		rest, err = parse(text, isLast)
		return rest, cmp.Or(err, out.Err)
	})
}

// feed passes all of r to parse, a chunk at a time, and puts line numbers on its errors.
func feed(r io.Reader, parse parser) error {
	buf, line := make([]byte, 0, chunkSize), 1
	for {
		var err error
		buf, err = fill(r, buf)
		text, isLast := buf, errors.Is(err, io.EOF)
		if err == nil {
			text = wholeLines(buf)
		} else if !isLast {
			return err
		}
		if nul := bytes.IndexByte(buf, 0); nul >= 0 {
			return fmt.Errorf("line %d has a NUL byte, so this is not text: save it as UTF-8, "+
				"or unpack it with --exec (only gzip and zstd are read directly)", line+countLines(buf[:nul]))
		}
		rest, err := parse(text, isLast)
		done := len(text) - len(rest)
		line += countLines(text[:done])
		switch {
		case err != nil:
			return fmt.Errorf("line %d: %w", line, err)
		case isLast:
			return nil
		case done > 0:
			buf = buf[:copy(buf, buf[done:])]
		case len(buf) >= MaxLine:
			return fmt.Errorf("line %d is over the limit of %d MiB, or opens a quote that never closes", line, MaxLine>>20)
		default:
			buf = append(make([]byte, 0, 2*len(buf)), buf...)
		}
	}
}

// fill reads until buf is full. io.ReadFull would report the end of the text
// with the very error that a truncated archive gives.
func fill(r io.Reader, buf []byte) ([]byte, error) {
	for len(buf) < cap(buf) {
		n, err := r.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
		if err != nil {
			return buf, err
		}
	}
	return buf, nil
}

func chooseParser(head []byte, options Options, ext string, out *stream.Stream) (parser, error) {
	keys := &keyReader{out: out}
	if options.Lines {
		return eachLine(keys.addLiteralLine), nil
	}
	first := firstLines(head, headLines)
	fields := eachLine((&jsonReader{keys, []byte(options.Column)}).addLine)
	switch {
	case len(first) > 0 && startsJSONArray(first[0]):
		return nil, errors.New("this is a JSON array, not JSON Lines: convert it, as in --exec 'jq -c \".[]\" FILE', " +
			"or pass --lines if each line is one key")
	case options.Column == "":
		return eachLine(keys.addLine), refuseTable(head, ext)
	case len(first) > 0 && startsJSONObject(first[0]):
		return fields, nil
	}
	t, err := findTable(head, options.Column, keys)
	switch {
	case err == nil:
		return t.parse, nil
	case slices.ContainsFunc(first, startsJSONObject):
		return fields, nil // which names the stray line above the objects
	}
	return nil, err
}

func eachLine(take func(line []byte) error) parser {
	return func(text []byte, _ bool) ([]byte, error) {
		for start, line := range lines(text) {
			if err := take(line); err != nil {
				return text[start:], err
			}
		}
		return nil, nil
	}
}

// lines yields each line that is not empty, with its offset. LF and CR both end a line.
func lines(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		lf, cr := -1, -1 // the next of each, kept so that no byte is searched twice
		for start := 0; start < len(text); {
			if lf < start {
				lf = indexFrom(text, start, '\n')
			}
			if cr < start {
				cr = indexFrom(text, start, '\r')
			}
			end := min(lf, cr)
			if end > start && !yield(start, text[start:end]) {
				return
			}
			start = end + 1
		}
	}
}

// indexFrom returns the index of the next c, or the length of the text.
func indexFrom(text []byte, start int, c byte) int {
	if i := bytes.IndexByte(text[start:], c); i >= 0 {
		return start + i
	}
	return len(text)
}

// firstLines returns up to n lines that are not blank, trimmed.
func firstLines(text []byte, n int) (found [][]byte) {
	for _, line := range lines(text) {
		if line = trim(line); len(line) > 0 {
			if found = append(found, line); len(found) == n {
				break
			}
		}
	}
	return found
}

// wholeLines cuts text after its last line break, never between a CR and an LF.
func wholeLines(text []byte) []byte {
	end := bytes.LastIndexByte(text, '\n')
	if end < 0 {
		end = bytes.LastIndexByte(text[:len(text)-1], '\r')
	}
	return text[:end+1]
}

func countLines(text []byte) int {
	return max(bytes.Count(text, []byte("\n")), bytes.Count(text, []byte("\r")))
}
