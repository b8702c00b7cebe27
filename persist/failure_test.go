package persist

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/persist/disk"
)

// fault makes one kind of operation fail while it is on, for the files of Pebble's whose names hold a text.
type fault struct {
	kind errorfs.OpKind
	name string
	err  error
	on   atomic.Bool
	hits atomic.Int64
}

func (f *fault) String() string { return f.name }

func (f *fault) MaybeError(op errorfs.Op) error {
	if !f.on.Load() || op.Kind != f.kind || !strings.Contains(op.Path, pebbleDir) || !strings.Contains(op.Path, f.name) {
		return nil
	}
	f.hits.Add(1)
	return f.err
}

// A failure of storage ends the process, so this test runs itself in another.
func TestFailedFsyncIsNeverAcknowledged(t *testing.T) {
	if errno := os.Getenv("WEIR_TEST_FSYNC_ERROR"); errno != "" {
		failure := &fault{kind: errorfs.OpFileSyncData, name: ".log", err: map[string]error{"EIO": syscall.EIO, "ENOSPC": syscall.ENOSPC}[errno]}
		r, err := tryStart(t, Options{FS: errorfs.Wrap(vfs.NewMem(), failure), Logger: slog.Default()})
		require.NoError(t, err)
		for _, fails := range []bool{false, true} {
			failure.on.Store(fails)
			r.do(add("a", bloomOf(10), items(0, 1)))
			fmt.Println("acknowledged")
		}
		return
	}
	for _, errno := range []string{"EIO", "ENOSPC"} {
		child := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$")
		child.Env = append(os.Environ(), "WEIR_TEST_FSYNC_ERROR="+errno)
		output, err := child.CombinedOutput()
		assert.Error(t, err)
		assert.Equal(t, 1, strings.Count(string(output), "acknowledged\n"), "%s", output)
		assert.Contains(t, string(output), "stopping, as storage failed")
	}
}

func TestPebbleWaitsForSpace(t *testing.T) {
	for _, name := range []string{".log", ".sst", "MANIFEST"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fs, full := crashfs.New(), &fault{kind: errorfs.OpFileWrite, name: name, err: syscall.ENOSPC}
			r := start(t, errorfs.Wrap(fs, full))
			full.on.Store(true)
			defer full.on.Store(false)
			done := make(chan error, 1)
			go func() {
				_, err := r.keyspace.Do(add("a", bloomOf(10), items(0, 1)))
				assert.NoError(t, err)
				done <- r.Save()
			}()
			require.Eventually(t, func() bool { return full.hits.Load() > 0 }, patience, time.Millisecond)
			assert.Never(t, func() bool { return len(done) > 0 || full.hits.Load() > 100 }, 3*disk.RetryInterval, poll)
			assert.Positive(t, r.Stats().DiskSize)
			full.on.Store(false)
			require.NoError(t, <-done)
			assert.Equal(t, describe(r.keyspace), describe(start(t, fs.CrashClone(vfs.CrashCloneCfg{})).keyspace))
		})
	}
}
