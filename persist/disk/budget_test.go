package disk

import (
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
)

// sizedFS is a disk of 64 units, on which the ballast alone takes space.
type sizedFS struct {
	vfs.FS
	free uint64
}

func (fs *sizedFS) hasBallast() bool {
	_, err := fs.Stat("ballast")
	return err == nil
}

func (fs *sizedFS) GetDiskUsage(string) (vfs.DiskUsage, error) {
	usage := vfs.DiskUsage{TotalBytes: unitsPerDisk * minUnit, AvailBytes: fs.free}
	if fs.hasBallast() {
		usage.AvailBytes -= ballastUnits * minUnit
	}
	return usage, nil
}

func newSizedBudget(free uint64) (*Budget, *sizedFS) {
	fs := &sizedFS{vfs.NewMem(), free}
	return NewBudget(fs, "", "ballast", slog.New(slog.DiscardHandler)), fs
}

func TestUsesStopInOrderAsTheDiskFills(t *testing.T) {
	for free, firstAllowed := range map[uint64]Use{9 << 20: ForGrowth, 8 << 20: ForCompaction, 2 << 20: ForSnapshot, 1 << 20: ForEssentials} {
		for use := range ForEssentials + 1 {
			budget, _ := newSizedBudget(free)
			err := budget.Take(1, use)
			assert.Equal(t, use >= firstAllowed, err == nil, "use %d with %d bytes free", use, free)
		}
	}
}

func TestGrowthLeavesSpaceForTheNextSnapshot(t *testing.T) {
	budget, _ := newSizedBudget(20 << 20)
	assert.Equal(t, int64(2<<20), budget.Plan(10<<20))
	assert.ErrorIs(t, budget.Take(3<<20, ForGrowth), ErrFull)
	assert.NoError(t, budget.TakeCached(2<<20, ForGrowth))
	assert.ErrorIs(t, budget.TakeCached(1, ForGrowth), ErrFull)
	assert.NoError(t, budget.Take(10<<20, ForSnapshot))
}

func TestTheBallastGoesOnlyToAWriteThatNeedsIt(t *testing.T) {
	budget, fs := newSizedBudget(20 << 20)
	budget.Plan(0)
	fs.free = ballastUnits * minUnit // Another program has taken the rest.
	assert.ErrorIs(t, budget.Take(1<<20, ForGrowth), ErrFull)
	assert.ErrorIs(t, budget.Take(10<<20, ForSnapshot), ErrFull)
	assert.NoError(t, budget.TakeCached(1<<10, ForEssentials))
	assert.True(t, fs.hasBallast())
	assert.NoError(t, budget.Take(1<<20, ForSnapshot))
	assert.False(t, fs.hasBallast())
}

// lineWatcher is a log's file.
type lineWatcher func(line string)

func (w lineWatcher) Write(line []byte) (int, error) {
	w(string(line))
	return len(line), nil
}

func TestTakeCachedNeverWaitsForTheLog(t *testing.T) {
	budget, fs := newSizedBudget(8 << 20)
	var lines []string
	budget.logger = slog.New(slog.NewTextHandler(lineWatcher(func(line string) {
		lines = append(lines, line)
		if assert.True(t, budget.mu.TryLock(), "the lock is held to log") {
			budget.mu.Unlock()
		}
	}), nil))
	budget.Plan(0)
	assert.True(t, budget.NearlyFull())
	assert.ErrorIs(t, budget.TakeCached(1, ForGrowth), ErrFull)
	assert.Empty(t, lines)
	budget.Refresh()
	budget.Refresh()
	fs.free = 20 << 20
	budget.Plan(0)
	assert.False(t, budget.NearlyFull())
	if assert.Len(t, lines, 2) {
		assert.Contains(t, lines[0], "refusing writes")
		assert.Contains(t, lines[1], "there is disk space")
	}
}
