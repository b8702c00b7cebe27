package persist

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
)

const testDir = "data"

// rounds picks the quick number, or the full one under WEIR_STRESS=1.
func rounds(quick, full int) int {
	if os.Getenv("WEIR_STRESS") == "1" {
		return full
	}
	return quick
}

// testClock stands still, so that stored deadlines never pass.
func testClock() time.Time { return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC) }

// running is a recovered store, which stops when the test ends.
type running struct {
	*Store
	t    testing.TB
	stop func()
}

func tryStart(t testing.TB, options Options) (*running, error) {
	options.Dir = cmp.Or(options.Dir, testDir)
	s, err := Open(options)
	if err != nil {
		return nil, err
	}
	keyspace := filter.New(s, 1<<30, testClock)
	r := &running{s, t, sync.OnceFunc(func() {
		require.NoError(t, s.Close())
		keyspace.Close()
	})}
	if err := s.Recover(t.Context(), keyspace); err != nil {
		r.stop()
		return nil, err
	}
	t.Cleanup(r.stop)
	return r, nil
}

func start(t testing.TB, fs vfs.FS) *running {
	t.Helper()
	r, err := tryStart(t, Options{FS: fs})
	require.NoError(t, err)
	return r
}

func (r *running) do(m filter.Mutation) int64 {
	r.t.Helper()
	n, err := r.keyspace.Do(m)
	require.NoError(r.t, err)
	return n
}

func (r *running) backup() []byte {
	stream, err := r.Backup()
	require.NoError(r.t, err)
	data, err := io.ReadAll(stream)
	require.NoError(r.t, err)
	require.NoError(r.t, stream.Close())
	return data
}

func restore(t testing.TB, fs vfs.FS, backup []byte) error {
	_, err := Restore(t.Context(), bytes.NewReader(backup), Options{Dir: testDir, FS: fs})
	return err
}

func named(name string) filter.Key { return filter.Key{Name: name} }

func bloomOf(capacity uint64) filter.Settings {
	return filter.Settings{Kind: filter.Bloom, Capacity: capacity, ErrorRate: 0.01, Expansion: 2, Salt: 1}
}

func cuckooOf(capacity uint64) filter.Settings {
	return filter.Settings{Kind: filter.Cuckoo, Capacity: capacity, Expansion: 2, BucketSize: 4, MaxIterations: 500, Salt: 2}
}

func items(from, to int) (list [][]byte) {
	for i := from; i < to; i++ {
		list = append(list, fmt.Appendf(nil, "item-%d", i))
	}
	return list
}

func add(name string, settings filter.Settings, list [][]byte) *filter.Add {
	return &filter.Add{Key: named(name), Settings: settings, MaxTables: 32, Items: list}
}

// describe gives a line for each filter, with a checksum of its bits.
func describe(keyspace *filter.Keyspace) string {
	var lines []string
	keyspace.Each(func(v filter.View, f *filter.Filter) {
		sum := crc32.NewIEEE()
		sum.Write(f.DumpHeader())
		for at := uint64(0); at < f.DumpSize(); at += uint64(len(f.DumpBytes(at))) {
			sum.Write(f.DumpBytes(at))
		}
		last, _ := f.Rebuilt()
		rebuilt := fmt.Sprintf("{%s %d %d %d}", last.Job, last.Items, last.Time, last.Millis)
		config := v.GuardConfig(f.Key())
		guard := fmt.Sprintf("{%v %v %d}", config.MissingTTL, config.Lease, config.MaxLoads)
		lines = append(lines, fmt.Sprintf("%v %s %s items=%d capacity=%d imported=%t trusted=%t deadline=%d rebuilt=%v guard=%v sum=%08x\n",
			f.Key(), f.Kind(), f.State(), f.Count(), f.Capacity(), f.Imported(), f.Trusted(), f.Deadline(), rebuilt, guard, sum.Sum32()))
	})
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func distrusted(description string) string {
	return strings.ReplaceAll(description, "trusted=true", "trusted=false")
}

// contents maps each file under a directory to its bytes. The lock holds none.
func contents(t testing.TB, fs vfs.FS, dir string) map[string]string {
	files := map[string]string{}
	names, err := fs.List(dir)
	require.NoError(t, err)
	for _, name := range names {
		path := fs.PathJoin(dir, name)
		info, err := fs.Stat(path)
		require.NoError(t, err)
		if info.IsDir() {
			for inner, data := range contents(t, fs, path) {
				files[fs.PathJoin(name, inner)] = data
			}
		} else if name != lockFile {
			data, err := directory{fs, dir}.read(name)
			require.NoError(t, err)
			files[name] = string(data)
		}
	}
	return files
}

func holding(t testing.TB, files map[string]string) *vfs.MemFS {
	fs := vfs.NewMem()
	for name, data := range files {
		path := fs.PathJoin(testDir, name)
		require.NoError(t, fs.MkdirAll(fs.PathDir(path), 0o700))
		file, err := fs.Create(path, vfs.WriteCategoryUnspecified)
		require.NoError(t, err)
		_, err = file.Write([]byte(data))
		require.NoError(t, err)
		require.NoError(t, file.Close())
	}
	return fs
}

func flipped(data string, at int, bits byte) string {
	return data[:at] + string([]byte{data[at] ^ bits}) + data[at+1:]
}
