package persist

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/crashfs"
)

// Each writer's transactions add the next item to two cuckoo filters, which
// count exactly, so half a transaction or a repeated one would show.
func TestBackupDuringTransactionsAndSnapshots(t *testing.T) {
	r := start(t, vfs.NewMem())
	ctx, cancel := context.WithCancel(t.Context())
	var busy sync.WaitGroup
	defer busy.Wait()
	defer cancel()
	var acknowledged [3]atomic.Int64
	for w := range acknowledged {
		busy.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				assert.NoError(t, r.keyspace.Commit(&filter.Entry{Mutations: []filter.Mutation{
					add(fmt.Sprint("left", w), cuckooOf(50_000), items(i, i+1)),
					add(fmt.Sprint("right", w), cuckooOf(64), items(i, i+1)),
				}}, nil))
				acknowledged[w].Add(1)
			}
		})
	}
	busy.Go(func() {
		for ctx.Err() == nil {
			assert.NoError(t, r.Save())
		}
	})
	for range rounds(8, 300) {
		var before [len(acknowledged)]int64
		for w := range before {
			before[w] = acknowledged[w].Load()
		}
		fs := vfs.NewMem()
		require.NoError(t, restore(t, fs, r.backup()))
		restored := start(t, fs)
		restored.keyspace.Read(func(v filter.View) {
			for w, least := range before {
				left, right := holdsFirstItems(t, v, fmt.Sprint("left", w)), holdsFirstItems(t, v, fmt.Sprint("right", w))
				assert.Equal(t, left, right)
				assert.GreaterOrEqual(t, left, int(least))
			}
		})
		restored.stop()
	}
}

func holdsFirstItems(t *testing.T, v filter.View, name string) (count int) {
	f := v.At(named(name))
	if f == nil {
		return 0
	}
	found := make([]bool, f.Count())
	assert.NoError(t, f.Lookup(items(0, len(found)), found))
	assert.NotContains(t, found, false)
	return len(found)
}

func TestBackupKeepsItsViewWhenFilesAreExcised(t *testing.T) {
	r := start(t, vfs.NewMem())
	r.do(add("large", bloomOf(2_000_000), items(0, 1000)))
	require.NoError(t, r.Save())
	r.do(add("large", bloomOf(2_000_000), items(1000, 2000)))
	want := describe(r.keyspace)
	stream, err := r.Backup()
	require.NoError(t, err)
	r.do(&filter.Delete{Keys: []filter.Key{named("large")}})
	require.NoError(t, r.Save())
	data, err := io.ReadAll(stream)
	require.NoError(t, err)
	require.NoError(t, stream.Close())

	fs := vfs.NewMem()
	require.NoError(t, restore(t, fs, data))
	assert.Equal(t, want, describe(start(t, fs).keyspace))
}

func TestBackupHoldsEveryWriteAndNoItem(t *testing.T) {
	r := start(t, vfs.NewMem())
	r.addSample("saved-", 1)
	require.NoError(t, r.Save())
	r.addSample("logged-", 2)
	backup := r.backup()
	assert.False(t, bytes.Contains(backup, []byte("item-")))

	fs := vfs.NewMem()
	require.NoError(t, restore(t, fs, backup))
	restored := start(t, fs)
	assert.Equal(t, distrusted(describe(r.keyspace)), describe(restored.keyspace))
	restored.keyspace.Read(func(v filter.View) { checkSample(t, v, "logged-") })

	snapshots := r.Stats().Snapshots
	assert.Equal(t, backup, r.backup())
	assert.Equal(t, snapshots, r.Stats().Snapshots, "without new writes, a backup writes nothing")
}

func TestBackupOfNothing(t *testing.T) {
	fs := vfs.NewMem()
	require.NoError(t, restore(t, fs, start(t, vfs.NewMem()).backup()))
	assert.Empty(t, describe(start(t, fs).keyspace))
}

func TestEveryDamagedByteOfABackupIsNoticed(t *testing.T) {
	backup := string(sampleFile(t, "backup.weir"))
	verify := func(data string) error {
		_, err := VerifyBackup(bytes.NewBufferString(data))
		return err
	}
	require.NoError(t, verify(backup))
	assert.ErrorIs(t, verify(backup+"\n"), ErrDamaged)
	for at := len(backup) - 1; at >= 0; at -= rounds(397, 1) {
		require.Error(t, verify(backup[:at]), "cut at %d", at)
		require.Error(t, verify(flipped(backup, at, 1<<(at%8))), "flipped at %d", at)
	}
}

func TestFailedRestoreLeavesNothing(t *testing.T) {
	fs, backup := vfs.NewMem(), sampleFile(t, "backup.weir")
	assert.ErrorIs(t, restore(t, fs, []byte("some notes")), ErrNotBackup)
	assert.ErrorIs(t, restore(t, fs, backup[:len(backup)-1]), ErrDamaged)
	assert.Empty(t, contents(t, fs, testDir))
	assert.NoError(t, restore(t, fs, backup))
}

func TestRestoreRefusesADirectoryThatHoldsData(t *testing.T) {
	for _, files := range []map[string]string{sampleData(t), {"notes": "x"}} {
		fs := holding(t, files)
		assert.ErrorContains(t, restore(t, fs, sampleFile(t, "backup.weir")), "data is not empty")
		assert.True(t, maps.Equal(files, contents(t, fs, testDir)), "the files changed")
	}
}

func TestRestoreCutOffAtEveryStep(t *testing.T) {
	backup, want := sampleFile(t, "backup.weir"), distrusted(string(sampleFile(t, "filters.txt")))
	disk, random := crashfs.New(), rand.New(rand.NewPCG(1, 2))
	var mu sync.Mutex
	var crashes []*crashfs.FS
	require.NoError(t, restore(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			for _, kept := range []int{0, 100} { // a power cut, and a kill
				crashes = append(crashes, disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: random}))
			}
		}
		return nil
	})), backup))
	crashes = append(crashes, disk.CrashClone(vfs.CrashCloneCfg{}))
	for i, fs := range crashes {
		if names, _ := fs.List(testDir); len(names) == 0 || len(names) == 1 && names[0] == lockFile {
			continue // it had not begun
		}
		r, err := tryStart(t, Options{FS: fs})
		if err != nil {
			require.ErrorContains(t, err, "a restore into it did not finish")
			require.Less(t, i, len(crashes)-1)
			require.NoError(t, restore(t, fs, backup))
			r = start(t, fs)
		}
		require.Equal(t, want, describe(r.keyspace))
		r.stop()
	}
}
