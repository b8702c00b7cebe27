package disk

import (
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrFull means that a write was refused, and changed nothing.
var ErrFull = errors.New("the disk that holds the data directory is nearly full")

// Use is what space is wanted for.
type Use int

// As the disk fills, its uses stop in this order. So there is still space to
// log a DEL, and to take the snapshot that frees the filter's pages.
const (
	ForGrowth     Use = iota // adds and rebuilds
	ForCompaction            // and whatever else only saves time or space later
	ForSnapshot
	ForEssentials // writes that free space, and those of a start or a stop
)

const (
	// Memtables, tables and margins are measured in a unit that follows the size of the disk.
	unitsPerDisk     = 64
	minUnit, maxUnit = 1 << 20, 16 << 20
	ballastUnits     = 4

	// The disk is measured again once this much has been taken, or this long has passed.
	remeasureSize = 256 << 10
	remeasureTime = 100 * time.Millisecond

	unlimited = math.MaxInt64 / 2
)

// Budget shares out the free disk space, without a system call for every write.
// It is safe for concurrent use.
//
// Another program can take all of the space at any time. For that case the budget
// holds a ballast file, which it deletes when something has to be written.
type Budget struct {
	fs          vfs.FS
	dir         string
	ballastPath string
	logger      *slog.Logger
	waitIfFull  atomic.Bool

	// diskMu is held to measure the disk or change the ballast, and is taken before mu.
	diskMu sync.Mutex
	// mu is never held during a system call or to log, so that TakeCached cannot wait for the disk.
	mu    sync.Mutex
	space space
	// short is how much the last refused add lacked, or 0 once there is space again.
	short int64
	// refusing is whether the log's last word was that writes are refused.
	refusing atomic.Bool
}

// space is what is known of the disk. Sizes are in bytes.
type space struct {
	unit         int64 // 0 until the first measurement
	free         int64 // when measured
	taken        int64 // since measured
	measured     time.Time
	nextSnapshot int64 // kept from growth, so that the next snapshot fits
	ballast      int64
}

// left is what a use may still take without the ballast.
func (s *space) left(use Use) int64 {
	margins := [...]int64{
		ForGrowth:     (4+ballastUnits)*s.unit - s.ballast + s.nextSnapshot,
		ForCompaction: 2 * s.unit,
		ForSnapshot:   s.unit,
		ForEssentials: s.unit / 8,
	}
	return s.free - s.taken - margins[use]
}

// shortfall is how much a write lacks, even with the ballast if its use may have that.
func (s *space) shortfall(size int64, use Use) int64 {
	if use >= ForSnapshot {
		size -= s.ballast
	}
	return size - s.left(use)
}

// surelyFits reports whether a write can go ahead without a new measurement.
func (s *space) surelyFits(size int64, use Use) bool {
	return s.taken+size <= remeasureSize && size <= s.left(use) && time.Since(s.measured) <= remeasureTime
}

func (s *space) take(size int64, use Use) {
	s.taken += size
	if use == ForSnapshot {
		s.nextSnapshot = max(0, s.nextSnapshot-size)
	}
}

// NewBudget returns the budget of the disk that holds dir.
func NewBudget(fs vfs.FS, dir, ballastPath string, logger *slog.Logger) *Budget {
	return &Budget{fs: fs, dir: dir, ballastPath: ballastPath, logger: logger}
}

// Unit is a size for tables that suits the disk.
func (b *Budget) Unit() int64 {
	if unit := b.known().unit; unit != 0 {
		return unit
	}
	b.diskMu.Lock()
	defer b.diskMu.Unlock()
	if err := b.measure(); err != nil {
		return maxUnit
	}
	return b.known().unit
}

// Take accounts for bytes that are about to be written, or returns ErrFull.
func (b *Budget) Take(size int64, use Use) error {
	b.mu.Lock()
	fits := b.space.surelyFits(size, use)
	if fits {
		b.space.take(size, use)
	}
	b.mu.Unlock()
	if fits {
		return nil
	}
	defer b.logRefusals()
	if err := b.prepare(size, use); err != nil {
		return err
	}
	return b.TakeCached(size, use)
}

// TakeCached is Take by the last measurement. It never waits for the disk, so a
// caller may hold a lock. Whoever then writes the bytes should call Refresh.
func (b *Budget) TakeCached(size int64, use Use) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.refusal(size, use); err != nil {
		return err
	}
	b.space.take(size, use)
	return nil
}

// Check is Take for bytes that will be taken later, piece by piece.
func (b *Budget) Check(size int64, use Use) error {
	defer b.logRefusals()
	if err := b.prepare(size, use); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.refusal(size, use)
}

// Refresh measures the disk if the last measurement is out of date.
func (b *Budget) Refresh() {
	_ = b.prepare(0, ForGrowth) // After a failure the last measurement stands.
	b.logRefusals()
}

// NearlyFull reports whether, by the last measurement, adds are refused or soon will be. It never waits for the disk.
func (b *Budget) NearlyFull() bool {
	s := b.known()
	return s.unit != 0 && s.left(ForGrowth) < s.unit
}

// Plan keeps space for a snapshot of that size, and returns how much the log can grow beside it.
func (b *Budget) Plan(snapshotSize int64) (headroom int64) {
	defer b.logRefusals()
	b.diskMu.Lock()
	defer b.diskMu.Unlock()
	b.update(func(s *space) { s.nextSnapshot = snapshotSize })
	if err := b.measure(); err != nil {
		return 0
	}
	s := b.known()
	headroom = s.left(ForGrowth)
	if headroom > 0 && s.ballast == 0 && s.free < unlimited {
		b.addBallast(ballastUnits * s.unit)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if headroom > s.unit {
		b.short = 0
	}
	return headroom
}

// logRefusals says when refusals have begun or ended. The log may be on the same disk, so the caller holds no lock.
func (b *Budget) logRefusals() {
	b.mu.Lock()
	short := b.short
	b.mu.Unlock()
	switch wasRefusing := b.refusing.Swap(short > 0); {
	case short > 0 && !wasRefusing:
		b.logger.Error("refusing writes for lack of disk space", "dir", b.dir, "bytes_short", short)
	case short == 0 && wasRefusing:
		b.logger.Info("there is disk space for writes", "dir", b.dir)
	}
}

// refusal returns ErrFull unless a write fits. The caller holds mu.
func (b *Budget) refusal(size int64, use Use) error {
	short := b.space.shortfall(size, use)
	if short <= 0 {
		return nil
	}
	if use == ForGrowth {
		b.short = short
	}
	return ErrFull
}

// prepare measures the disk if a write is in doubt, and deletes the ballast if that makes the write fit.
func (b *Budget) prepare(size int64, use Use) error {
	b.diskMu.Lock()
	defer b.diskMu.Unlock()
	if s := b.known(); s.surelyFits(size, use) {
		return nil
	}
	if err := b.measure(); err != nil {
		return err
	}
	if s := b.known(); size > s.left(use) && s.shortfall(size, use) <= 0 {
		b.dropBallast()
	}
	return nil
}

// measure asks the file system how much is free. The caller holds diskMu.
func (b *Budget) measure() error {
	takenBefore := b.known().taken
	unit, free := int64(maxUnit), int64(unlimited)
	usage, err := b.fs.GetDiskUsage(b.dir)
	if err != nil && !errors.Is(err, vfs.ErrUnsupported) {
		return err
	}
	if err == nil && usage.TotalBytes != 0 { // Some network file systems report no size.
		unit = min(max(int64(usage.TotalBytes/unitsPerDisk), minUnit), maxUnit)
		free = int64(min(usage.AvailBytes, unlimited))
	}
	b.update(func(s *space) { s.unit, s.free, s.taken, s.measured = unit, free, s.taken-takenBefore, time.Now() })
	return nil
}

func (b *Budget) known() space {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.space
}

func (b *Budget) update(change func(*space)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.space)
}
