package text

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
)

// A parser takes a chunk of whole lines, and returns those at its end that it needs more
// text to understand. With an error, it returns the text from the faulty line on.
type parser func(text []byte, isLast bool) (rest []byte, err error)

// parseChunks passes all of r to parse, and puts line numbers on its errors.
//
// The parser runs as the scanner's split function, since only the parser can tell where a
// row with quoted line breaks ends. The scanner keeps what is left, and grows its buffer.
func parseChunks(r io.Reader, parse parser) error {
	line, wanted := 1, chunkSize
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, chunkSize), MaxLine)
	scanner.Split(func(data []byte, isLast bool) (int, []byte, error) {
		if len(data) < wanted && !isLast {
			return 0, nil, nil
		}
		if nul := bytes.IndexByte(data, 0); nul >= 0 {
			return 0, nil, fmt.Errorf("line %d has a NUL byte, so this is not text: save it as UTF-8, "+
				"or unpack it with --exec (only gzip and zstd are read directly)", line+countLines(data[:nul]))
		}
		if !isLast {
			data = wholeLines(data)
		}
		rest, err := parse(data, isLast)
		done := len(data) - len(rest)
		line += countLines(data[:done])
		if err != nil {
			return 0, nil, fmt.Errorf("line %d: %w", line, err)
		}
		if done > 0 {
			wanted = chunkSize / 2
		} else { // a long row is parsed again only once the text has doubled
			wanted = min(2*wanted, MaxLine)
		}
		return done, nil, nil
	})
	scanner.Scan() // there are no tokens, so this returns at the end of the text
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over the limit of %d MiB, or opens a quote that never closes", line, MaxLine>>20)
	}
	return scanner.Err()
}

// eachLine makes a parser for a format in which no row spans lines.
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
		start := 0
		for part := range bytes.SplitSeq(text, []byte("\r")) {
			for line := range bytes.Lines(part) {
				next := start + len(line)
				if line[len(line)-1] == '\n' {
					line = line[:len(line)-1]
				}
				if len(line) > 0 && !yield(start, line) {
					return
				}
				start = next
			}
			start++ // past the CR
		}
	}
}

// firstLines returns the first headLines lines that are not blank.
func firstLines(text []byte) (found [][]byte) {
	for _, line := range lines(text) {
		if len(trim(line)) > 0 {
			found = append(found, line)
		}
		if len(found) == headLines {
			break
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
