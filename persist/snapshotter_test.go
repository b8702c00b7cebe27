package persist

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/persist/disk"
)

// idleEnv has nothing to store, on a disk without a limit.
func idleEnv() snapshotEnv {
	logger := slog.New(slog.DiscardHandler)
	return snapshotEnv{
		snapshot: func() error { return nil },
		backlog:  func() (dirty, garbage int64) { return 0, 0 },
		diskSize: func() int64 { return 0 },
		budget:   disk.NewBudget(vfs.NewMem(), "", ballastFile, logger),
		logger:   logger,
	}
}

func TestASnapshotIsDueOnceItFreesEnough(t *testing.T) {
	for _, c := range []struct{ dirty, garbage, dueAtLog int64 }{
		{0, 0, 16 << 20},
		{0, 10 << 20, 6 << 20},
		{10 << 20, 0, 80 << 20},
		{1000 << 20, 0, 660 << 20},
	} {
		env := idleEnv()
		env.backlog = func() (dirty, garbage int64) { return c.dirty, c.garbage }
		s := newSnapshotter(env)
		s.logGrew(c.dueAtLog - 1)
		assert.False(t, s.due(), c)
		s.logGrew(1)
		assert.True(t, s.due(), c)
	}
}

func TestAFailedSnapshotIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts atomic.Int64
		env := idleEnv()
		env.diskSize = attempts.Load
		env.snapshot = func() error {
			if attempt := attempts.Add(1); attempt == 1 {
				return errors.New("on purpose")
			}
			return nil
		}
		s := newSnapshotter(env)
		s.logGrew(minSaving)
		s.start(t.Context())
		defer s.stop()
		started := time.Unix(time.Now().Unix(), 0)

		time.Sleep(retryInterval) // The bubble's clock moves at once.
		assert.Equal(t, Stats{LogSize: minSaving, LastSnapshot: started, LastFailed: true}, s.stats())

		time.Sleep(time.Minute)
		assert.Equal(t, Stats{DiskSize: 2, Snapshots: 1, LastSnapshot: started.Add(idleInterval + retryInterval)}, s.stats())
	})
}
