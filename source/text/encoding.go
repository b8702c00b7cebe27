package text

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxZstdWindow is the most that the zstd tool itself accepts unless told otherwise.
const maxZstdWindow = 128 << 20

// decompress recognises gzip and zstd by their first bytes. It goes by the file's
// name too, so that an archive which has lost even those is not taken for text.
func decompress(r *bufio.Reader, name string) (io.ReadCloser, error) {
	ext := filepath.Ext(strings.ToLower(name))
	magic, err := r.Peek(4)
	switch {
	case errors.Is(err, io.EOF) && (ext == ".gz" || ext == ".zst"):
		return nil, io.ErrUnexpectedEOF
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case ext == ".gz" || bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(r)
	case ext == ".zst" || isZstd(magic):
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(r), nil
}

// isZstd recognises a frame of data, or one of the sixteen kinds of skippable
// frame (RFC 8878, section 3.1.2). The output of pzstd starts with one of those.
func isZstd(magic []byte) bool {
	return string(magic) == "\x28\xb5\x2f\xfd" || len(magic) == 4 && magic[0]>>4 == 5 && string(magic[1:]) == "\x2a\x4d\x18"
}

// isNamedAsTable reports whether a file's name, compressed or not, says that it is a table.
func isNamedAsTable(name string) bool {
	ext := filepath.Ext(strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(name), ".gz"), ".zst"))
	return ext == ".csv" || ext == ".tsv"
}

// toUTF8 drops a byte-order mark, and converts the UTF-16 that one may announce.
func toUTF8(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// countingReader counts the bytes that are read, for the progress bar.
type countingReader struct {
	io.Reader
	count *int64
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	*r.count += int64(n)
	return n, err
}
