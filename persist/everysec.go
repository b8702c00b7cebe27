package persist

import (
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
)

// SetEverySecond chooses when a write is acknowledged: after its fsync, or, if
// on, once the kernel has it, with an fsync to follow within a second.
func (s *Store) SetEverySecond(on bool) error {
	if on {
		if err := s.fs.markDeferring(); err != nil {
			return err
		}
	}
	s.fs.deferring.Store(on)
	return nil
}

// EverySecond reports whether fsyncs are deferred.
func (s *Store) EverySecond() bool { return s.fs.deferring.Load() }

// deferringFS can defer the fsyncs of Pebble's write-ahead log. Pebble's own
// NoSync will not do: it keeps writes in the process, where kill -9 loses them.
type deferringFS struct {
	vfs.FS
	dir               string
	fatal             func(format string, args ...any)
	deferring         atomic.Bool
	mayHaveLostWrites bool
}

func (fs *deferringFS) Unwrap() vfs.FS { return fs.FS }

func (fs *deferringFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	return fs.wrap(name, file), err
}

func (fs *deferringFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.ReuseForWrite(old, name, category)
	return fs.wrap(name, file), err
}

func (fs *deferringFS) wrap(name string, file vfs.File) vfs.File {
	if file == nil || !strings.HasSuffix(name, ".log") {
		return file
	}
	return &walFile{File: file, fs: fs}
}

type walFile struct {
	vfs.File
	fs     *deferringFS
	owed   atomic.Bool
	mu     sync.Mutex // keeps a deferred fsync and Close apart
	closed bool
}

func (f *walFile) Sync() error { return f.SyncData() }

func (f *walFile) SyncData() error {
	if !f.fs.deferring.Load() {
		return f.File.SyncData()
	}
	if !f.owed.Swap(true) {
		time.AfterFunc(time.Second, f.syncOwed)
	}
	return nil
}

func (f *walFile) syncOwed() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.owed.Store(false); f.closed {
		return
	}
	if err := f.File.SyncData(); err != nil {
		f.fs.fatal("syncing the log: %v", err)
	}
}

// Close never defers: only the newest file of the log may have a ragged end.
func (f *walFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	return errors.Join(f.File.SyncData(), f.File.Close())
}

func (fs *deferringFS) markDeferring() error {
	file, err := fs.OpenReadWrite(fs.PathJoin(fs.dir, deferredMark), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), syncDir(fs, fs.dir))
}

// forgetLostWrites follows the entry that records the loss.
func (fs *deferringFS) forgetLostWrites() error {
	if fs.mayHaveLostWrites = false; fs.deferring.Load() {
		return nil
	}
	return fs.markStoppedCleanly()
}

func (fs *deferringFS) markStoppedCleanly() error {
	if fs.mayHaveLostWrites {
		return nil
	}
	return errors.Join(fs.RemoveAll(fs.PathJoin(fs.dir, deferredMark)), syncDir(fs, fs.dir))
}

// mendAfterPowerLoss ends the newest log file at its first gap, if fsyncs were
// being deferred. Pebble believed them done, and would take the gap for damage.
func (fs *deferringFS) mendAfterPowerLoss() error {
	if _, err := fs.Stat(fs.PathJoin(fs.dir, deferredMark)); errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	fs.mayHaveLostWrites = true
	dir := fs.PathJoin(fs.dir, pebbleDir)
	logs, err := wal.Scan(wal.Dir{FS: fs.FS, Dirname: dir})
	if err != nil || len(logs) == 0 {
		return err
	}
	reader := logs[len(logs)-1].OpenForRead()
	var end wal.Offset
	for err == nil {
		_, end, err = reader.NextRecord()
	}
	gap := errors.Is(err, record.ErrInvalidChunk) || errors.Is(err, record.ErrZeroedChunk)
	if err := reader.Close(); err != nil || !gap {
		return err
	}
	return fs.truncate(end.PhysicalFile, end.Physical)
}

// truncate copies, as Pebble's file system cannot shorten a file.
func (fs *deferringFS) truncate(path string, size int64) error {
	shorter := fs.PathJoin(fs.dir, scratchDir, "log")
	if err := vfs.LimitedCopy(fs.FS, path, shorter, size); err != nil {
		return err
	}
	return errors.Join(fs.Rename(shorter, path), syncDir(fs, fs.PathDir(path)))
}
