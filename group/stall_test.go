package group_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/server"
)

// stallingDisk blocks one kind of operation for as long as its gate is locked.
type stallingDisk struct {
	kind    errorfs.OpKind
	gate    sync.RWMutex
	blocked atomic.Int64
}

func (d *stallingDisk) wrap(fs vfs.FS) vfs.FS {
	return errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == d.kind {
			d.blocked.Add(1)
			d.gate.RLock()
			defer d.gate.RUnlock()
			d.blocked.Add(-1)
		}
		return nil
	}))
}

// A sidecar can say "absent" only while the leader answers and exchanges heartbeats with the other voter.
func TestHeartbeatsGoOnWhileTheLeaderWaitsForItsDisk(t *testing.T) {
	t.Parallel()
	g, disk := grouptest.New(t, 0), &stallingDisk{kind: errorfs.OpFileReadAt}
	g.Configure = func(c *server.Config) { c.Group.LogCache, c.Group.LogTail = 1, 1<<30 }
	for i := range 4 {
		m := g.Prepare(i >= 2)
		if i < 2 {
			m.Disk = disk.wrap
		}
		m.Start()
	}
	leader, reader, behind := g.Settle(), g.Members[2], g.Members[3]
	behind.Stop()
	c := leader.Dial()
	for range 24 { // enough to push the first entries out of Pebble's memory
		require.Contains(t, c.Do("BF.ADD", "k", strings.Repeat("x", 1<<20)), ":")
	}
	require.NoError(t, leader.Store.Save())
	leader = g.Settle()

	disk.gate.Lock()
	resume := sync.OnceFunc(disk.gate.Unlock)
	defer resume()
	behind.Start()
	g.Await("the leader reads old entries", func() bool { return disk.blocked.Load() > 0 })
	since := leader.Group.Ticks()
	g.Await("longer than an election takes", func() bool { return leader.Group.Ticks() > since+40 })
	awaitReply(g, reader.Dial(), "BF.EXISTS k y", ":0")
	require.Less(t, behind.Group.Status().Applied, reader.Group.Status().Applied)

	resume()
	requireIdentical(t, g)
}
