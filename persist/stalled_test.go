package persist

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/crashfs"
)

// stallingDisk holds up every operation of a file system on request.
type stallingDisk struct {
	stalled   sync.RWMutex
	measuring atomic.Int64 // calls of GetDiskUsage that are under way
}

func (d *stallingDisk) String() string { return "stalling" }

func (d *stallingDisk) MaybeError(op errorfs.Op) error {
	if op.Kind == errorfs.OpGetDiskUsage {
		d.measuring.Add(1)
		defer d.measuring.Add(-1)
	}
	d.stalled.RLock()
	defer d.stalled.RUnlock()
	return nil
}

// mustNotWait stalls the disk, starts work that measures it, and then requires calls to return.
func (d *stallingDisk) mustNotWait(t *testing.T, work, calls func()) {
	var running sync.WaitGroup
	defer running.Wait()
	d.stalled.Lock()
	defer d.stalled.Unlock()
	running.Go(work)
	require.Eventually(t, func() bool { return d.measuring.Load() > 0 }, patience, time.Millisecond)
	var returned atomic.Bool
	running.Go(func() {
		calls()
		returned.Store(true)
	})
	require.Eventually(t, returned.Load, patience, time.Millisecond, "a call waits for the disk")
}

func TestLookupsSettingsAndStatisticsDoNotWaitForTheDisk(t *testing.T) {
	disk := new(stallingDisk)
	r := start(t, errorfs.Wrap(vfs.NewMem(), disk))
	r.do(add("a", bloomOf(100), items(0, 10)))
	disk.mustNotWait(t, func() { r.volume.budget.Plan(0) }, func() {
		r.SaveSoon()
		r.SetEverySecond(true)
		assert.True(t, r.EverySecond())
		assert.Positive(t, r.Stats().DiskSize)
		r.keyspace.Read(func(v filter.View) { assert.Equal(t, 10, holdsFirstItems(t, v, "a")) })
	})
}

func TestAMemberReservesSpaceWithoutWaitingForTheDisk(t *testing.T) {
	disk := new(stallingDisk)
	m, _ := startMember(t, errorfs.Wrap(vfs.NewMem(), disk))
	disk.mustNotWait(t, func() { m.db.budget.Plan(0) }, func() { assert.NoError(t, m.ReserveSpace(4<<20, false)) })
}

func TestADeferredFsyncIsMarkedBeforeItIsAcknowledged(t *testing.T) {
	fs := crashfs.New()
	r := start(t, fs)
	r.do(add("a", bloomOf(100), items(0, 10)))
	r.do(&filter.Trust{Key: named("a")})
	trusted := describe(r.keyspace)
	afterPowerCut := func() string { return describe(start(t, fs.CrashClone(vfs.CrashCloneCfg{})).keyspace) }

	r.SetEverySecond(true)
	assert.Equal(t, trusted, afterPowerCut(), "no fsync has been deferred")
	r.do(add("a", bloomOf(100), items(0, 10)))
	r.SetEverySecond(false)
	assert.Equal(t, distrusted(trusted), afterPowerCut())
	r.stop()
	assert.Equal(t, trusted, afterPowerCut())
}
