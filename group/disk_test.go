package group_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/group"
	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
	"github.com/weir/weir/persist"
	"github.com/weir/weir/server"
)

// beforeWrites calls visit before each change to a disk.
func beforeWrites(visit func(vfs.FS)) func(vfs.FS) vfs.FS {
	return func(fs vfs.FS) vfs.FS {
		return errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFileClose {
				visit(fs)
			}
			return nil
		}))
	}
}

type smallDisk struct {
	vfs.FS
	free *atomic.Uint64
}

func (d smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: 1 << 30, AvailBytes: d.free.Load()}, nil
}

func TestALeadersFullDiskRefusesAddsAndNotDeletes(t *testing.T) {
	t.Parallel()
	g, free := grouptest.New(t, 0), new(atomic.Uint64)
	free.Store(1 << 29)
	leader := g.Prepare(false)
	leader.Disk = func(fs vfs.FS) vfs.FS { return smallDisk{fs, free} }
	leader.Start()
	g.Grow(0, 1)
	c := g.Members[1].Dial()
	for key := range 20 {
		c.Expect(fmt.Sprint("BF.ADD ", key, " old"), ":1")
		c.Expect(fmt.Sprint("GUARD.TRUST ", key), `+"OK"`)
	}
	free.Store(40 << 20)
	const full = `-"ERR the disk that holds the data directory is nearly full"`
	awaitReply(g, c, "BF.ADD busy x", full)
	var done atomic.Bool
	var writers sync.WaitGroup
	for range 4 {
		writer := g.Members[1].Dial()
		writers.Go(func() {
			for !done.Load() {
				writer.Expect("BF.ADD busy x", full)
			}
		})
	}
	for key := range 20 {
		c.Expect(fmt.Sprint("BF.ADD ", key, " new"), full)
		c.Expect(fmt.Sprint("GUARD.CHECK ", key, " token new"), `[ +"load" ]`)
		c.Expect(fmt.Sprint("DEL ", key), ":1")
	}
	done.Store(true)
	writers.Wait()
}

func TestLookupsPutNoLoadOnAVoterWhoseDiskHasStalled(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 2, 0)
	var stall sync.RWMutex
	m := g.Prepare(false)
	m.Disk = beforeWrites(func(vfs.FS) { stall.RLock(); defer stall.RUnlock() })
	m.Start()
	c := g.Settle().Dial()
	stall.Lock()
	defer stall.Unlock()
	c.Expect("BF.ADD k x", ":1")
	g.Await("it falls behind", m.Group.CutOff)
	const lookups = 2000
	before := m.Group.QueuedWrites()
	for range lookups {
		c.Expect("BF.EXISTS k y", ":0")
	}
	assert.Less(t, m.Group.QueuedWrites()-before, lookups/2)
}

// Each disk is opened by way of Recover, which loads its snapshot and applies all of its log.
func TestAPowerCutAtAnyStepLeavesASoundDirectory(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var disks []*crashfs.FS
	var cutting bool
	rng := rand.New(rand.NewPCG(1, 2))
	cut := beforeWrites(func(fs vfs.FS) {
		mu.Lock()
		defer mu.Unlock()
		if cutting {
			disks = append(disks, fs.(*crashfs.FS).CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * rng.IntN(3), RNG: rng}))
		}
	})
	during := func(step func(), outcomes ...string) {
		mu.Lock()
		cutting, disks = true, nil
		mu.Unlock()
		step()
		mu.Lock()
		defer mu.Unlock()
		cutting = false
		require.NotEmpty(t, disks)
		for _, disk := range disks {
			require.Contains(t, outcomes, recovered(t, disk))
		}
	}
	const before, after = "[ :1 :0 ]", "[ :1 :1 ]"
	g := grouptest.New(t, 0)
	g.Configure = func(c *server.Config) { c.Group.LogTail = 1 }
	first, sidecar := g.Prepare(false), g.Prepare(true)
	fill(t, first)
	first.Disk, sidecar.Disk = cut, cut
	during(func() { first.Start() }, before)

	first.Stop()
	first.Disk = nil
	c := first.Start().Dial()
	sidecar.Start()
	g.Settle()
	cutOff(g, sidecar)
	c.Expect("BF.ADD own y", ":1")
	g.Await("the log is cut", func() bool {
		c.Expect("BF.ADD own x", ":0")
		return first.Store.Save() == nil && first.Group.LogEntries() == 0
	})
	during(func() { g.Heal(); g.Settle() }, before, after)

	sidecar.Dial().Expect("BF.ADD own x", ":0")
	during(func() { require.NoError(t, sidecar.Store.Save()) }, after)

	sidecar.Stop()
	during(func() {
		_, err := group.Recover(t.Context(), persist.Options{Dir: "data", FS: cut(sidecar.Config.FS)})
		require.NoError(t, err)
	}, after)
}

func recovered(t *testing.T, disk *crashfs.FS) string {
	if _, err := group.Recover(t.Context(), persist.Options{Dir: "data", FS: disk}); err != nil && !strings.Contains(err.Error(), "does not belong") {
		return err.Error()
	}
	config := nodetest.Config(t)
	config.FS = disk
	lone := nodetest.StartWith(t, config)
	defer lone.Stop()
	c := transcript.Dial(t, lone.Addr())
	defer c.Close()
	return c.Do("BF.MEXISTS", "own", "x", "y")
}
