package persist

import (
	"errors"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrDiskFull means that a write was refused, and changed nothing.
var ErrDiskFull = errors.New("the disk that holds the data directory is nearly full")

const (
	// On a full disk Pebble ends the process or spins, so writes stop while it
	// can still flush its memtables. Essential ones may use half of that room.
	spareRoom = 128 << 20

	recheckSize = 1 << 20
	recheckTime = 100 * time.Millisecond
)

// room watches the free disk space without a system call for every write.
type room struct {
	fs  vfs.FS
	dir string

	mu      sync.Mutex
	free    int64
	taken   int64 // since checked
	checked time.Time
}

func (r *room) take(size int64, essential bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.taken+size > recheckSize || time.Since(r.checked) > recheckTime {
		usage, err := r.fs.GetDiskUsage(r.dir)
		if errors.Is(err, vfs.ErrUnsupported) {
			return nil
		} else if err != nil {
			return err
		}
		r.free, r.taken, r.checked = int64(usage.AvailBytes), 0, time.Now()
	}
	spare := int64(spareRoom)
	if essential {
		spare /= 2
	}
	if r.free-r.taken-size < spare {
		return ErrDiskFull
	}
	r.taken += size
	return nil
}
