package disk

import (
	"io"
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
		fs := crashfs.New()
		full := &errorfs.Toggle{Injector: errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileWrite {
				return syscall.ENOSPC
			}
			return nil
		})}
		require.NoError(t, MakeDir(fs, "data"))
		file, err := errorfs.Wrap(fs, full).Create("data/1.sst", vfs.WriteCategoryUnspecified)
		require.NoError(t, err)
		require.NoError(t, SyncDir(fs, "data"))
		yielder := new(yield.Yielder)
		t.Cleanup(yielder.Close)
		table := NewTableFile(file, yielder)
		for at := 0; at < len(want); at += 5000 {
			_, err := table.Write(want[at:min(at+5000, len(want))])
			require.NoError(t, err)
		}
		require.NoError(t, sync(table))
		stored, err := fs.CrashClone(vfs.CrashCloneCfg{}).Open("data/1.sst")
		require.NoError(t, err)
		got, err := io.ReadAll(stored)
		require.NoError(t, err)
		require.Equal(t, want, got)

		full.On()
		_, err = table.Write([]byte("more"))
		require.NoError(t, err)
		require.ErrorIs(t, sync(table), syscall.ENOSPC)
		require.ErrorIs(t, table.Close(), syscall.ENOSPC)
	}
}
