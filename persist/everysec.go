package persist

import (
	"errors"
	"io"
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
		if err := s.dir.mark(deferredMark); err != nil {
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
	dir               directory
	room              *room
	fatal             func(format string, args ...any)
	deferring         atomic.Bool
	mayHaveLostWrites bool
	gap               *wal.Offset // where a power cut ended the newest log file, if it did
}

func (fs *deferringFS) Unwrap() vfs.FS { return fs.FS }

func (fs *deferringFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	return fs.wrap(name, file, 0), nil
}

func (fs *deferringFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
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

func (fs *deferringFS) wrap(name string, file vfs.File, size int64) vfs.File {
	if !strings.HasSuffix(name, ".log") {
		return file
	}
	return &walFile{paddedFile: paddedFile{File: file, room: fs.room, size: size}, fs: fs}
}

type walFile struct {
	paddedFile
	fs     *deferringFS
	owed   atomic.Bool
	mu     sync.Mutex // keeps a deferred fsync and Close apart
	closed bool
}

func (f *walFile) Sync() error { return f.SyncData() }

func (f *walFile) SyncData() error {
	if !f.fs.deferring.Load() {
		f.pad()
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
	return fs.dir.remove(deferredMark)
}

// findGap looks for the first gap in the newest log file, if fsyncs were being
// deferred. Pebble believed them done, and would take the gap for damage.
func (fs *deferringFS) findGap() (err error) {
	if fs.mayHaveLostWrites, err = fs.dir.has(deferredMark); !fs.mayHaveLostWrites {
		return err
	}
	logs, err := wal.Scan(wal.Dir{FS: fs.FS, Dirname: fs.dir.path(pebbleDir)})
	if err != nil || len(logs) == 0 {
		return err
	}
	reader := logs[len(logs)-1].OpenForRead()
	var end wal.Offset
	for err == nil {
		_, end, err = reader.NextRecord()
	}
	if errors.Is(err, record.ErrInvalidChunk) || errors.Is(err, record.ErrZeroedChunk) {
		fs.gap = &end
	}
	return reader.Close()
}

// mendAfterPowerLoss ends the log at its gap. It copies, as Pebble's file system cannot shorten a file.
func (fs *deferringFS) mendAfterPowerLoss() error {
	if fs.gap == nil {
		return nil
	}
	shorter := fs.dir.path(scratchDir, "log")
	if err := vfs.LimitedCopy(fs.FS, fs.gap.PhysicalFile, shorter, fs.gap.Physical); err != nil {
		return err
	}
	return errors.Join(fs.Rename(shorter, fs.gap.PhysicalFile), syncDir(fs, fs.dir.path(pebbleDir)))
}

// mendedView shows the files as mendAfterPowerLoss will leave them.
func (fs *deferringFS) mendedView() (vfs.FS, error) {
	if err := fs.findGap(); err != nil || fs.gap == nil {
		return fs.FS, err
	}
	return shortenedFS{fs.FS, *fs.gap}, nil
}

type shortenedFS struct {
	vfs.FS
	end wal.Offset
}

func (fs shortenedFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.Open(name, options...)
	if err != nil || name != fs.end.PhysicalFile {
		return file, err
	}
	return shortenedFile{file, io.LimitReader(file, fs.end.Physical)}, nil
}

type shortenedFile struct {
	vfs.File
	start io.Reader
}

func (f shortenedFile) Read(into []byte) (int, error) { return f.start.Read(into) }
