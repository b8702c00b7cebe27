package persist

import (
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/internal/yield"
)

func TestSyncingATableStoresItsLastPieceOrFails(t *testing.T) {
	want := make([]byte, 2*tablePiece+1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	for _, sync := range []func(vfs.File) error{vfs.File.Sync, vfs.File.SyncData} {
		disk, full := crashfs.New(), &fault{kind: errorfs.OpFileWrite, err: syscall.ENOSPC}
		require.NoError(t, makeDir(disk, pebbleDir))
		file, err := errorfs.Wrap(disk, full).Create(disk.PathJoin(pebbleDir, "1.sst"), vfs.WriteCategoryUnspecified)
		require.NoError(t, err)
		require.NoError(t, syncDir(disk, pebbleDir))
		yielder := new(yield.Yielder)
		t.Cleanup(yielder.Close)
		table := newTableFile(file, yielder)
		for at := 0; at < len(want); at += 5000 {
			_, err := table.Write(want[at:min(at+5000, len(want))])
			require.NoError(t, err)
		}
		require.NoError(t, sync(table))
		require.Equal(t, string(want), contents(t, disk.CrashClone(vfs.CrashCloneCfg{}), pebbleDir)["1.sst"])

		full.on.Store(true)
		_, err = table.Write([]byte("more"))
		require.NoError(t, err)
		require.ErrorIs(t, sync(table), syscall.ENOSPC)
		require.ErrorIs(t, table.Close(), syscall.ENOSPC)
	}
}
