package disk

import (
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
)

// Gap is where a power cut left a hole in a log whose fsyncs were being deferred.
// Pebble believed them done, and would take the hole for damage, so the log has to
// end there. The zero Gap stands for none, and its methods change nothing.
type Gap struct{ at wal.Offset }

// FindGap looks for the first gap in the newest log file of a Pebble directory.
func FindGap(fs vfs.FS, dir string) (Gap, error) {
	logs, err := wal.Scan(wal.Dir{FS: fs, Dirname: dir})
	if err != nil || len(logs) == 0 {
		return Gap{}, err
	}
	reader := logs[len(logs)-1].OpenForRead()
	var end wal.Offset
	for err == nil {
		_, end, err = reader.NextRecord()
	}
	if errors.Is(err, record.ErrInvalidChunk) || errors.Is(err, record.ErrZeroedChunk) {
		return Gap{end}, reader.Close()
	}
	return Gap{}, reader.Close()
}

// Truncate ends the log at the gap. It copies the log through a temporary
// file, as Pebble's file systems cannot shorten one.
func (g Gap) Truncate(fs vfs.FS, temporary string) error {
	if g.at.PhysicalFile == "" {
		return nil
	}
	if err := vfs.LimitedCopy(fs, g.at.PhysicalFile, temporary, g.at.Physical); err != nil {
		return err
	}
	return errors.Join(fs.Rename(temporary, g.at.PhysicalFile), SyncDir(fs, fs.PathDir(g.at.PhysicalFile)))
}

// Hide shows the files as Truncate would leave them, and changes none.
func (g Gap) Hide(fs vfs.FS) vfs.FS { return truncatedFS{fs, g.at} }

type truncatedFS struct {
	vfs.FS
	end wal.Offset
}

func (fs truncatedFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.Open(name, options...)
	if err != nil || name != fs.end.PhysicalFile {
		return file, err
	}
	return truncatedFile{file, io.LimitReader(file, fs.end.Physical)}, nil
}

type truncatedFile struct {
	vfs.File
	start io.Reader
}

func (f truncatedFile) Read(into []byte) (int, error) { return f.start.Read(into) }
