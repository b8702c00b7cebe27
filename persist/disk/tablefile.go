package disk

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

// NewTableFile wraps a file that a table is written to, so that writing it holds up no lookups.
func NewTableFile(file vfs.File, yielder *yield.Yielder) vfs.File {
	return tableFile{file, bufio.NewWriterSize(yieldingWriter{file, yielder}, tablePiece)}
}

func (f tableFile) Write(data []byte) (int, error) { return f.piece.Write(data) }

func (f tableFile) Sync() error { return cmp.Or(f.piece.Flush(), f.File.Sync()) }

func (f tableFile) SyncData() error { return cmp.Or(f.piece.Flush(), f.File.SyncData()) }

// SyncTo leaves the last piece to fill, and so is never a full sync.
func (f tableFile) SyncTo(length int64) (fullSync bool, err error) {
	_, err = f.File.SyncTo(length)
	return false, err
}

// Close drops the table from the kernel's cache. Tables are seldom read before a start, and
// would otherwise push the application's files out of the cache, and need ever new pages.
func (f tableFile) Close() error {
	err := f.piece.Flush()
	uncache(f.Fd())
	return errors.Join(err, f.File.Close())
}

// yieldingWriter lets others run between writes. On a single core, lookups would otherwise wait for the whole table.
type yieldingWriter struct {
	io.Writer
	yielder *yield.Yielder
}

func (w yieldingWriter) Write(data []byte) (int, error) {
	w.yielder.YieldIfCrowded(1)
	return w.Writer.Write(data)
}
