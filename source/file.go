package source

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/weir/weir/source/stream"
	"github.com/weir/weir/source/text"
)

// readSize is how much of a file one system call reads.
const readSize = 256 << 10

func readFile(ctx context.Context, spec Spec, out *stream.Stream) error {
	before, err := os.Stat(spec.From)
	if err != nil {
		return withoutPath(err)
	}
	if before.Mode().IsRegular() {
		out.Progress.TotalBytes = before.Size()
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

func readStdin(ctx context.Context, spec Spec, out *stream.Stream) error {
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
	if _, err := bufio.NewReaderSize(struct{ io.Reader }{file}, readSize).WriteTo(w); err != nil {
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
func readPiped(ctx context.Context, spec Spec, out *stream.Stream, produce func(io.Writer) error) error {
	r, w := io.Pipe()
	defer r.Close()
	defer context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })()
	go func() { w.CloseWithError(produce(w)) }()
	return text.Read(r, spec.textOptions(), out)
}
