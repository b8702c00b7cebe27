package disk

import (
	"errors"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// RetryInterval is the pause before a write that failed is tried again.
const RetryInterval = 100 * time.Millisecond

// WaitIfFull says what becomes of a write that cannot be refused and finds the disk
// full. While the server runs, it is worth waiting. During a start or a stop, the process ends.
func (b *Budget) WaitIfFull(wait bool) { b.waitIfFull.Store(wait) }

// retryWhileFull repeats a write until it finds space.
func (b *Budget) retryWhileFull(write func() error) error {
	for logged := false; ; {
		err := write()
		if !isFull(err) {
			return err
		}
		if freed := b.freeBallast(); freed {
			continue
		}
		if !b.waitIfFull.Load() {
			Fatalf(b.logger, "%v; no acknowledged write is lost: %v", ErrFull, err)
		}
		if !logged {
			logged = true
			b.logger.Error("waiting for disk space", "error", err)
		}
		time.Sleep(RetryInterval)
	}
}

// freeBallast follows a write that found the disk full, and reports whether there is more space now.
func (b *Budget) freeBallast() bool {
	b.diskMu.Lock()
	defer b.diskMu.Unlock()
	freed := b.dropBallast()
	_ = b.measure() // After a failure the last measurement stands.
	return freed
}

// addBallast sets blocks aside. Where a file system cannot, the margin for growth
// stands in for them. The caller holds diskMu.
func (b *Budget) addBallast(size int64) {
	file, err := b.fs.Create(b.ballastPath, vfs.WriteCategoryUnspecified)
	if err != nil {
		return
	}
	if err := errors.Join(file.Preallocate(0, size), file.Close()); err != nil {
		_ = b.fs.Remove(b.ballastPath)
		return
	}
	b.update(func(s *space) { s.ballast, s.free = size, s.free-size })
}

// dropBallast reports whether there was a ballast to delete. The caller holds diskMu.
func (b *Budget) dropBallast() bool {
	if b.known().ballast == 0 {
		return false
	}
	if err := b.fs.Remove(b.ballastPath); err != nil {
		return false
	}
	b.update(func(s *space) { s.free, s.ballast = s.free+s.ballast, 0 })
	return true
}

func isFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Limit returns a file whose writes fail with ErrFull rather than overrun the budget.
func (b *Budget) Limit(file vfs.File, use Use) vfs.File { return limitedFile{file, b, use} }

type limitedFile struct {
	vfs.File
	budget *Budget
	use    Use
}

func (f limitedFile) Write(data []byte) (int, error) {
	if err := f.budget.Take(int64(len(data)), f.use); err != nil {
		return 0, err
	}
	n, err := f.File.Write(data)
	if isFull(err) {
		err = ErrFull
	}
	return n, err
}

// retryingFile repeats a write that found the disk full.
type retryingFile struct {
	vfs.File
	budget *Budget
}

func (f retryingFile) Write(data []byte) (written int, err error) {
	err = f.budget.retryWhileFull(func() error {
		n, err := f.File.Write(data[written:])
		written += n
		return err
	})
	return written, err
}

// Preallocate only saves time, so it gets none of the last space.
func (f retryingFile) Preallocate(offset, length int64) error {
	if refused := f.budget.Take(length, ForCompaction); refused != nil {
		return nil
	}
	return f.File.Preallocate(offset, length)
}
