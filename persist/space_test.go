package persist

import (
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
)

// blocksUsed is what du would say of the files whose names match.
func blocksUsed(dir, pattern string) (bytes int64) {
	seen := map[uint64]bool{} // a table has two names while it is ingested
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if matches, _ := filepath.Match(pattern, filepath.Base(path)); err == nil && matches {
			if stat := info.Sys().(*syscall.Stat_t); !seen[stat.Ino] {
				seen[stat.Ino], bytes = true, bytes+stat.Blocks*512
			}
		}
		return nil // files come and go
	})
	return bytes
}

// Snapshots of runs of pages overlap each other in every way, and span tables.
func TestSnapshotsKeepThePagesThatTheyDoNotWrite(t *testing.T) {
	disk, random := vfs.NewMem(), rand.New(rand.NewPCG(1, 2))
	r := start(t, disk)
	r.do(&filter.Create{Key: named("large"), Settings: bloomOf(15e6)})
	for range rounds(6, 100) {
		from := random.IntN(1e6)
		r.do(add("large", bloomOf(15e6), items(from, from+random.IntN(1500))))
		require.NoError(t, r.Save())
	}
	want := describe(r.keyspace)
	r.stop()
	assert.Equal(t, want, describe(start(t, disk).keyspace))
}

func TestDiskSpaceIsBoundedAndComesBack(t *testing.T) {
	dir := t.TempDir()
	r, err := tryStart(t, Options{Dir: dir})
	require.NoError(t, err)
	settings := bloomOf(uint64(rounds(15e6, 300e6)))
	size, err := settings.Size()
	require.NoError(t, err)

	var peak int64
	var adding sync.WaitGroup
	snapshots := int64(rounds(2, 5))
	for seed := range byte(4) {
		adding.Go(func() {
			random, bytes := rand.NewChaCha8([32]byte{seed}), make([]byte, 1000*64)
			list := slices.Collect(slices.Chunk(bytes, 64))
			for r.snapshots.count.Load() < snapshots && !t.Failed() {
				_, _ = random.Read(bytes)
				_, err := r.keyspace.Do(add("large", settings, list))
				assert.NoError(t, err)
			}
		})
	}
	require.Eventually(t, func() bool {
		peak = max(peak, blocksUsed(dir, "*"))
		return r.snapshots.count.Load() >= snapshots
	}, 10*patience, poll)
	adding.Wait()
	assert.LessOrEqual(t, peak, 3*int64(size)+512e6)

	r.do(&filter.Delete{Keys: []filter.Key{named("large")}})
	require.Eventually(t, func() bool { return blocksUsed(dir, "*.sst") < 1e6 }, patience, poll)
	t.Logf("a filter of %d MB took at most %d MB, and left %d MB", size/1e6, peak/1e6, blocksUsed(dir, "*")/1e6)
}
