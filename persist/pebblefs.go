package persist

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/internal/yield"
)

// pebbleFS keeps a full disk from Pebble, which would end the process if it was
// writing its log or manifest, and otherwise try again at once, forever.
// A compaction fails, and the next one waits. Any other write waits for room.
type pebbleFS struct {
	vfs.FS
	room    *room
	yielder *yield.Yielder
}

const (
	compactionCategory = "pebble-compaction"
	compactionPause    = time.Second
)

func (fs pebbleFS) Unwrap() vfs.FS { return fs.FS }

// Lock does nothing, as the whole data directory is locked already.
func (pebbleFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (fs pebbleFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == compactionCategory {
		time.Sleep(time.Until(time.Unix(0, fs.room.compactAfter.Load())))
	}
	// Pebble syncs a new manifest's name only together with the marker that
	// points to it, so a power cut could keep the marker alone.
	if strings.HasPrefix(fs.PathBase(name), "marker.") {
		if err := syncDir(fs.FS, fs.PathDir(name)); err != nil {
			return nil, err
		}
	}
	var file vfs.File
	err := fs.room.persevere(func() (err error) {
		file, err = fs.FS.Create(name, category)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case category == compactionCategory:
		return newTableFile(compactionFile{rationedFile{file, fs.room, forCompaction}}, fs.yielder), nil
	case strings.HasSuffix(name, ".sst"):
		return newTableFile(patientFile{file, fs.room}, fs.yielder), nil
	default:
		return patientFile{file, fs.room}, nil
	}
}

// Open yields because an ingest reads all of its tables in one go.
func (fs pebbleFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	fs.yielder.YieldIfCrowded(1)
	return fs.FS.Open(name, options...)
}

func (fs pebbleFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.ReuseForWrite(old, name, category)
	if err != nil {
		return nil, err
	}
	return patientFile{file, fs.room}, nil
}

type compactionFile struct{ rationedFile }

func (f compactionFile) Write(data []byte) (int, error) {
	n, err := f.rationedFile.Write(data)
	if err != nil {
		f.room.compactAfter.Store(time.Now().Add(compactionPause).UnixNano())
	}
	return n, err
}

// patientFile repeats a write that found no room. It never repeats an fsync,
// which can succeed the second time with the data gone.
type patientFile struct {
	vfs.File
	room *room
}

func (f patientFile) Write(data []byte) (written int, err error) {
	err = f.room.persevere(func() error {
		n, err := f.File.Write(data[written:])
		written += n
		return err
	})
	return written, err
}

// Preallocate only saves time, so it gets none of the last room.
func (f patientFile) Preallocate(offset, length int64) error {
	if f.room.take(length, forCompaction) != nil {
		return nil
	}
	return f.File.Preallocate(offset, length)
}

func (r *room) persevere(write func() error) error {
	for told := false; ; {
		err := write()
		switch {
		case !outOfRoom(err):
			return err
		case r.ranOut():
			continue
		case !r.patient.Load():
			pebbleLogger{r.logger}.Fatalf("%v; no acknowledged write is lost: %v", ErrDiskFull, err)
		case !told:
			told = true
			r.logger.Error("waiting for disk space", "error", err)
		}
		time.Sleep(recheckTime)
	}
}

func outOfRoom(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
