package persist

import (
	"bufio"
	"cmp"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/internal/yield"
)

// tablePiece is how much of a table is written at once. Pebble's own writes,
// of 4 KiB and up, each cost a system call and a yield. Larger pieces keep lookups waiting.
const tablePiece = 64 << 10

// tableFile gathers writes into pieces, so an error may come from a later Write or from Sync.
type tableFile struct {
	vfs.File
	piece *bufio.Writer
}

func newTableFile(file vfs.File, yielder *yield.Yielder) vfs.File {
	return tableFile{file, bufio.NewWriterSize(politeWriter{file, yielder}, tablePiece)}
}

func (f tableFile) Write(data []byte) (int, error) { return f.piece.Write(data) }

func (f tableFile) Sync() error { return cmp.Or(f.piece.Flush(), f.File.Sync()) }

func (f tableFile) SyncData() error { return cmp.Or(f.piece.Flush(), f.File.SyncData()) }

// SyncTo leaves the last piece to fill, and so is never a full sync.
func (f tableFile) SyncTo(length int64) (fullSync bool, err error) {
	_, err = f.File.SyncTo(length)
	return false, err
}

// Close gives the table's memory to the next. Tables are seldom read before a start, and
// would otherwise push the application's files out of the cache, and need ever new pages.
func (f tableFile) Close() error {
	err := f.piece.Flush()
	uncache(f.Fd())
	return errors.Join(err, f.File.Close())
}

// A table takes long to write. On a single core, lookups would wait behind that.
type politeWriter struct {
	io.Writer
	yielder *yield.Yielder
}

func (w politeWriter) Write(data []byte) (int, error) {
	w.yielder.YieldIfCrowded(1)
	return w.Writer.Write(data)
}
