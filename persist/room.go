package persist

import (
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrDiskFull means that a write was refused, and changed nothing.
var ErrDiskFull = errors.New("the disk that holds the data directory is nearly full")

// As the disk fills, its uses stop in this order. So there is still room to
// log a DEL, and to take the snapshot that frees the filter's pages.
type use int

const (
	forGrowth use = iota // adds and rebuilds
	forCompaction
	forSnapshot
	forEssentials // see [filter.Entry.Essential]
)

const (
	// Memtables, tables and margins are measured in a unit that follows the size of the disk.
	unitsPerDisk        = 64
	leastUnit, mostUnit = 1 << 20, 16 << 20
	ballastUnits        = 4

	recheckSize = 256 << 10
	recheckTime = 100 * time.Millisecond
)

// room shares out the free disk space, without a system call for every write.
//
// Another program can take all of it at any time. For that case room holds a
// ballast file, which it gives up when something has to be written.
type room struct {
	dir    directory
	logger *slog.Logger
	// patient is set between start and stop, when it is worth waiting for room.
	patient atomic.Bool
	// compactAfter, in Unix nanoseconds, holds back compactions after one found no room.
	compactAfter atomic.Int64

	mu       sync.Mutex
	diskUnit int64 // 0 until it is known
	free     int64
	taken    int64 // since checked
	checked  time.Time
	owed     int64 // to the next snapshot
	ballast  int64 // held
	refusing bool
}

func (r *room) unit() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.diskUnit == 0 && r.check() != nil {
		return mostUnit
	}
	return r.diskUnit
}

func (r *room) check() error {
	usage, err := r.dir.fs.GetDiskUsage(r.dir.name)
	switch {
	case errors.Is(err, vfs.ErrUnsupported), err == nil && usage.TotalBytes == 0: // as on some network file systems
		r.diskUnit, r.free = mostUnit, unlimited
	case err != nil:
		return err
	default:
		r.diskUnit = min(max(int64(usage.TotalBytes/unitsPerDisk), leastUnit), mostUnit)
		r.free = int64(min(usage.AvailBytes, unlimited))
	}
	r.taken, r.checked = 0, time.Now()
	return nil
}

const unlimited = math.MaxInt64 / 2

// left is the bytes that a use may still take.
func (r *room) left(u use) int64 {
	margins := [...]int64{
		forGrowth:     (4+ballastUnits)*r.diskUnit - r.ballast + r.owed,
		forCompaction: 2 * r.diskUnit,
		forSnapshot:   r.diskUnit,
		forEssentials: r.diskUnit / 8,
	}
	return r.free - r.taken - margins[u]
}

// take accounts for bytes that are about to be written, or returns ErrDiskFull.
func (r *room) take(size int64, u use) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.find(size, u); err != nil {
		return err
	}
	if r.taken += size; u == forSnapshot {
		r.owed = max(0, r.owed-size)
	}
	return nil
}

// takeEntry is take for an entry of a log, which Pebble writes to its own log and then to a table.
func (r *room) takeEntry(size int, essential bool) error {
	purpose := forGrowth
	if essential {
		purpose = forEssentials
	}
	return r.take(2*int64(size), purpose)
}

// expect is take for bytes that will be taken piece by piece.
func (r *room) expect(size int64, u use) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.find(size, u)
}

func (r *room) find(size int64, u use) error {
	if r.taken+size > recheckSize || size > r.left(u) || time.Since(r.checked) > recheckTime {
		if err := r.check(); err != nil {
			return err
		}
	}
	if short := size - r.left(u); short > 0 && (u < forSnapshot || short > r.ballast || !r.dropBallast()) {
		if u == forGrowth && !r.refusing {
			r.refusing = true
			r.logger.Error("refusing writes for lack of disk space", "dir", r.dir.name, "bytes_short", short)
		}
		return ErrDiskFull
	}
	return nil
}

// plan keeps room for a snapshot of that size, and returns how much the log can grow beside it.
func (r *room) plan(snapshotSize int64) (headroom int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.owed = snapshotSize; r.check() != nil {
		return 0
	}
	headroom = r.left(forGrowth)
	if headroom > 0 && r.ballast == 0 && r.free < unlimited {
		r.addBallast()
	}
	if headroom > r.diskUnit && r.refusing {
		r.refusing = false
		r.logger.Info("there is disk space for writes", "dir", r.dir.name)
	}
	return headroom
}

// Where a file system cannot set blocks aside, the margin for growth stands in for the ballast.
func (r *room) addBallast() {
	path, size := r.dir.path(scratchDir, ballastFile), ballastUnits*r.diskUnit
	file, err := r.dir.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return
	}
	if errors.Join(file.Preallocate(0, size), file.Close()) != nil {
		_ = r.dir.fs.Remove(path)
		return
	}
	r.ballast, r.free = size, r.free-size
}

func (r *room) dropBallast() bool {
	if r.ballast == 0 || r.dir.fs.Remove(r.dir.path(scratchDir, ballastFile)) != nil {
		return false
	}
	r.free, r.ballast = r.free+r.ballast, 0
	return true
}

// ranOut follows a write that found no room, and reports whether there is more now.
func (r *room) ranOut() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checked = time.Time{}
	return r.dropBallast()
}
