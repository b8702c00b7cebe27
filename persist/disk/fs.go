package disk

import (
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/internal/yield"
)

const (
	compactionCategory = "pebble-compaction"
	compactionPause    = time.Second
)

// FS hides a full disk from Pebble, which would end the process if it was
// writing its log or manifest, and otherwise try again at once, for ever.
// A compaction fails, and the next one waits. Any other write waits for space.
type FS struct {
	vfs.FS
	budget  *Budget
	yielder *yield.Yielder
	// compactAfter, in Unix nanoseconds, holds back compactions after one has failed.
	compactAfter atomic.Int64
}

// NewFS wraps a file system for Pebble.
func NewFS(fs vfs.FS, budget *Budget, yielder *yield.Yielder) *FS {
	return &FS{FS: fs, budget: budget, yielder: yielder}
}

// Unwrap implements [vfs.FS].
func (fs *FS) Unwrap() vfs.FS { return fs.FS }

// Lock does nothing, as the whole data directory is locked already.
func (*FS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

// Create implements [vfs.FS].
func (fs *FS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == compactionCategory {
		time.Sleep(time.Until(time.Unix(0, fs.compactAfter.Load())))
	}
	// Pebble syncs a new manifest's name only together with the marker that
	// points to it, so a power cut could keep the marker alone.
	if strings.HasPrefix(fs.PathBase(name), "marker.") {
		if err := SyncDir(fs.FS, fs.PathDir(name)); err != nil {
			return nil, err
		}
	}
	var file vfs.File
	err := fs.budget.retryWhileFull(func() (err error) {
		file, err = fs.FS.Create(name, category)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case category == compactionCategory:
		return NewTableFile(compactionFile{fs.budget.Limit(file, ForCompaction), &fs.compactAfter}, fs.yielder), nil
	case strings.HasSuffix(name, ".sst"):
		return NewTableFile(retryingFile{file, fs.budget}, fs.yielder), nil
	default:
		return retryingFile{file, fs.budget}, nil
	}
}

// Open yields to other goroutines, because an ingest reads all of its tables in one go.
func (fs *FS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	fs.yielder.YieldIfCrowded(1)
	return fs.FS.Open(name, options...)
}

// ReuseForWrite implements [vfs.FS].
func (fs *FS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.ReuseForWrite(old, name, category)
	if err != nil {
		return nil, err
	}
	return retryingFile{file, fs.budget}, nil
}

// compactionFile puts off the next compaction when a write fails.
type compactionFile struct {
	vfs.File
	compactAfter *atomic.Int64
}

func (f compactionFile) Write(data []byte) (int, error) {
	n, err := f.File.Write(data)
	if err != nil {
		f.compactAfter.Store(time.Now().Add(compactionPause).UnixNano())
	}
	return n, err
}
