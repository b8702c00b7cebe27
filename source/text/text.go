// Package text finds the keys in a file, or in a command's output.
//
//	bytes -> gzip or zstd -> UTF-8 -> format -> cells -> forms of each key -> stream
//
// The format is one key a line, a delimited table, a table drawn with bars and rules,
// or JSON. It is chosen once, from the first lines and the user's options.
//
// A key that is missed reads as absent, while a key too many costs a few bits. So text
// that can be read in two ways is added in both, and text that may hide a key is
// refused. A refusal names the line, the cause and a way out.
package text

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/weir/weir/source/stream"
)

const (
	// MaxLine is the length in bytes that a line, a table's row or a JSON array's element must stay under.
	MaxLine = 16 << 20
	// chunkSize is how much text is parsed at a time. The format is chosen from the first chunk.
	chunkSize = 256 << 10
)

// Options say how to find the keys in a text.
type Options struct {
	Name   string // the file's name, if it has one
	Column string // the keys' column in a table, or their field in JSON
	Lines  bool   // every line is one key, whatever it looks like
}

// Read adds the keys in r to out. The text may be compressed, and may be in UTF-16.
func Read(r io.Reader, options Options, out *stream.Stream) error {
	out.Enter(stream.PhaseReading)
	err := readEncoded(countingReader{r, &out.Progress.Bytes}, options, &keyAdder{out: out})
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the archive is truncated: %w", err)
	}
	return err
}

func readEncoded(r io.Reader, options Options, keys *keyAdder) error {
	plain, err := decompress(bufio.NewReaderSize(r, chunkSize), options.Name)
	if err != nil {
		return err
	}
	defer plain.Close()
	decoded := bufio.NewReader(toUTF8(plain))
	start, err := decoded.Peek(decoded.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	// A JSON document may be one line of any length, so it cannot be read by lines.
	if !options.Lines && startsJSONDocument(start) {
		return newJSONReader(options.Column, keys).readDocument(decoded)
	}
	return readLines(decoded, options, keys)
}

// readLines reads any format that is made of lines.
func readLines(r io.Reader, options Options, keys *keyAdder) error {
	var parse parser
	return parseChunks(r, func(text []byte, isLast bool) (rest []byte, err error) {
		if parse == nil {
			if len(trim(text)) == 0 {
				return nil, nil
			}
			parse, err = chooseParser(text, options, keys)
			if err != nil {
				return text, err
			}
		}
		rest, err = parse(text, isLast)
		return rest, cmp.Or(err, keys.out.Err)
	})
}
