package text

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weir/weir/source/stream"
)

// maxZstdWindow is the most that the zstd tool itself accepts unless told otherwise.
const maxZstdWindow = 128 << 20

// Options say how to find the keys in a text.
type Options struct {
	Name   string // the file's name, if it has one
	Column string // the keys' column in a table or in JSON
	Lines  bool   // every line is one key, whatever it looks like
}

// Read reads text that may be compressed, and may be in UTF-16.
func Read(r io.Reader, options Options, out *stream.Stream) error {
	out.Enter(stream.PhaseReading)
	name := strings.ToLower(options.Name)
	plain, err := decompress(bufio.NewReaderSize(countingReader{r, &out.Progress.Bytes}, chunkSize), filepath.Ext(name))
	if err == nil {
		defer plain.Close()
		ext := filepath.Ext(strings.TrimSuffix(strings.TrimSuffix(name, ".gz"), ".zst"))
		err = readText(transform.NewReader(plain, unicode.BOMOverride(transform.Nop)), options, ext, out)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the archive is truncated: %w", err)
	}
	return err
}

func decompress(r *bufio.Reader, ext string) (io.ReadCloser, error) {
	magic, err := r.Peek(4)
	switch {
	case errors.Is(err, io.EOF) && (ext == ".gz" || ext == ".zst"):
		return nil, io.ErrUnexpectedEOF
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case ext == ".gz" || bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(r)
	case ext == ".zst" || string(magic) == "\x28\xb5\x2f\xfd":
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(r), nil
}

type countingReader struct {
	io.Reader
	count *int64
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	*r.count += int64(n)
	return n, err
}
