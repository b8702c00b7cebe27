package disk

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// LogFS pads Pebble's write-ahead log, and can defer its fsyncs by a second. Pebble's
// own NoSync will not do: it keeps writes in the process, where kill -9 loses them.
type LogFS struct {
	vfs.FS
	budget   *Budget
	mayDefer func() bool
}

// NewLogFS wraps a file system for Pebble. It calls mayDefer before each fsync of the log.
func NewLogFS(fs vfs.FS, budget *Budget, mayDefer func() bool) *LogFS {
	return &LogFS{fs, budget, mayDefer}
}

// Unwrap implements [vfs.FS].
func (fs *LogFS) Unwrap() vfs.FS { return fs.FS }

// Create implements [vfs.FS].
func (fs *LogFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	return fs.wrap(name, file, 0), nil
}

// ReuseForWrite implements [vfs.FS].
func (fs *LogFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	info, err := fs.Stat(old)
	if err != nil {
		return nil, err
	}
	file, err := fs.FS.ReuseForWrite(old, name, category)
	if err != nil {
		return nil, err
	}
	return fs.wrap(name, file, info.Size()), nil
}

func (fs *LogFS) wrap(name string, file vfs.File, size int64) vfs.File {
	if !strings.HasSuffix(name, ".log") {
		return file
	}
	return &logFile{paddedFile: paddedFile{File: file, budget: fs.budget, size: size}, mayDefer: fs.mayDefer}
}

type logFile struct {
	paddedFile
	mayDefer  func() bool
	scheduled atomic.Bool // whether a deferred fsync is on its way
	mu        sync.Mutex  // keeps a deferred fsync and Close apart
	closed    bool
}

func (f *logFile) Sync() error { return f.SyncData() }

func (f *logFile) SyncData() error {
	if deferred := f.mayDefer(); !deferred {
		f.pad()
		return f.File.SyncData()
	}
	if already := f.scheduled.Swap(true); !already {
		time.AfterFunc(time.Second, f.syncDeferred)
	}
	return nil
}

func (f *logFile) syncDeferred() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.scheduled.Store(false)
	if f.closed {
		return
	}
	if err := f.File.SyncData(); err != nil {
		Fatalf(f.budget.logger, "syncing the log: %v", err)
	}
}

// Close never defers, so that only the newest file of the log can have a gap after a power cut.
func (f *logFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	return errors.Join(f.File.SyncData(), f.File.Close())
}
