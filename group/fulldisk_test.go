package group_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/grouptest"
)

// startWithSmallDisks starts some voters, and returns the means to fill their disks.
func startWithSmallDisks(t *testing.T, voters int) (_ *grouptest.Group, fillDisk func(*grouptest.Member)) {
	g, disks := grouptest.New(t, 0), map[*grouptest.Member]*atomic.Uint64{}
	for range voters {
		m, free := g.Prepare(false), new(atomic.Uint64)
		free.Store(1 << 29)
		disks[m], m.Disk = free, func(fs vfs.FS) vfs.FS { return smallDisk{fs, free} }
		m.Start()
	}
	g.Settle()
	return g, func(m *grouptest.Member) {
		disks[m].Store(40 << 20)
		g.Await("it measures its disk", m.Group.NearlyFull)
	}
}

func TestALeaderWithAFullDiskHandsOverToAVoterWithSpace(t *testing.T) {
	t.Parallel()
	g, fillDisk := startWithSmallDisks(t, 3)
	for i := range 2 {
		full := g.Settle()
		fillDisk(full)
		full.Dial().Expect(fmt.Sprint("BF.ADD k ", i), ":1")
		require.False(t, g.Settle().Group.NearlyFull())
	}

	last := g.Settle()
	fillDisk(last)
	c := last.Dial()
	c.Expect("BF.ADD k x", `-"ERR the disk that holds the data directory is nearly full"`)
	require.Same(t, last, g.Settle(), "no other disk has space")

	last.Crash(0)
	g.Settle().Dial().Expect("DEL k", ":1")
}
