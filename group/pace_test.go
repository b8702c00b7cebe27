package group_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/grouptest"
)

func TestARebuildWaitsForAStuckSidecarAndThenGoesOn(t *testing.T) {
	t.Parallel()
	for _, builder := range []int{0, 1} { // the leader, and a member that must ask it
		g := grouptest.Start(t, 1, 1)
		var stall sync.RWMutex
		stuck := g.Prepare(true)
		stuck.Disk = beforeWrites(func(vfs.FS) { stall.RLock(); defer stall.RUnlock() })
		stuck.Start()
		leader, c := g.Settle(), g.Members[builder].Dial()
		c.Expect("BF.REBUILD k BEGIN job", `+"OK"`)
		c.Expect("BF.REBUILD k ADD job 0 a b c", ":3")
		g.Settle()

		stall.Lock()
		resume := sync.OnceFunc(stall.Unlock)
		t.Cleanup(resume)
		began := leader.Group.Ticks()
		c.Expect("BF.REBUILD k COMMIT job 3", `+"OK"`)
		require.GreaterOrEqual(t, leader.Group.Ticks()-began, int64(20), fmt.Sprint("through member ", builder))
		resume()
		requireIdentical(t, g)
	}
}
