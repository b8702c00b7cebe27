package source

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxZstdWindow is the most that the zstd tool itself accepts unless told otherwise.
const maxZstdWindow = 128 << 20

func readFile(ctx context.Context, spec Spec, out *stream) error {
	before, err := os.Stat(spec.From)
	if err != nil {
		return withoutPath(err)
	}
	if before.Mode().IsRegular() {
		out.progress.TotalBytes = before.Size()
	}
	return readPiped(ctx, spec, out, func(w io.Writer) error {
		file, err := os.Open(spec.From)
		if err != nil {
			return withoutPath(err)
		}
		defer file.Close()
		defer context.AfterFunc(ctx, func() { _ = file.Close() })()
		return withoutPath(copyUnchanged(w, file))
	})
}

func readStdin(ctx context.Context, spec Spec, out *stream) error {
	return readPiped(ctx, spec, out, func(w io.Writer) error {
		if spec.Stdin == nil {
			return copyUnchanged(w, os.Stdin)
		}
		_, err := io.Copy(w, spec.Stdin)
		return err
	})
}

// copyUnchanged fails if the file is written meanwhile, as by an export still running.
func copyUnchanged(w io.Writer, file *os.File) error {
	before, err := file.Stat()
	if err != nil {
		return err
	}
	if _, err := bufio.NewReaderSize(struct{ io.Reader }{file}, chunkSize).WriteTo(w); err != nil {
		return err
	}
	after, err := file.Stat()
	if err == nil && after.Mode().IsRegular() && (after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime())) {
		return errors.New("the file changed while it was being read: let the export finish first")
	}
	return err
}

// withoutPath drops the path from an error, since Read puts it in front.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// readPiped reads what produce writes. produce gets a goroutine of its own because
// nothing can interrupt a read of standard input or the opening of a named pipe.
func readPiped(ctx context.Context, spec Spec, out *stream, produce func(io.Writer) error) error {
	r, w := io.Pipe()
	defer r.Close()
	defer context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })()
	go func() { w.CloseWithError(produce(w)) }()
	return readEncoded(r, spec, out)
}

// readEncoded reads text that may be compressed, and may be in UTF-16.
func readEncoded(r io.Reader, spec Spec, out *stream) error {
	out.enter(PhaseReading)
	name := strings.ToLower(spec.From)
	plain, err := decompress(bufio.NewReaderSize(countingReader{r, &out.progress.Bytes}, chunkSize), filepath.Ext(name))
	if err == nil {
		defer plain.Close()
		ext := filepath.Ext(strings.TrimSuffix(strings.TrimSuffix(name, ".gz"), ".zst"))
		err = readText(transform.NewReader(plain, unicode.BOMOverride(transform.Nop)), spec, ext, out)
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
