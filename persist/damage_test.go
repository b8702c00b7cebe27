package persist

import (
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
)

// stoppedDirectories are the files that clean stops left, by name.
func stoppedDirectories(t *testing.T) map[string]map[string]string {
	fs := holding(t, sampleData(t))
	for run := range 3 {
		r := start(t, fs)
		r.do(add("paged", bloomOf(60_000), items(run*1000, run*1000+1000)))
		require.NoError(t, r.Save())
		r.do(add("saved-cuckoo-counters", cuckooOf(1000), items(run, run+1)))
		r.stop()
	}
	return map[string]map[string]string{"with a log": sampleData(t), "after snapshots": contents(t, fs, testDir)}
}

func TestDamageIsSurvivedOrNamed(t *testing.T) {
	for name, files := range stoppedDirectories(t) {
		t.Run(name, func(t *testing.T) {
			sound := start(t, holding(t, files))
			want, random := describe(sound.keyspace), rand.New(rand.NewPCG(1, 2))
			outcomes := map[bool]int{}
			try := func(file string, harm func(map[string]string)) {
				harmed := maps.Clone(files)
				harm(harmed)
				outcomes[survives(t, harmed, want, path.Base(file))]++
			}
			try(pebbleDir, func(files map[string]string) {
				maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasPrefix(name, pebbleDir) })
			})
			for _, file := range slices.Sorted(maps.Keys(files)) {
				try(file, func(files map[string]string) { delete(files, file) })
				data := files[file]
				for _, at := range places(random, len(data)) {
					try(file, func(files map[string]string) { files[file] = data[:at] })
					try(file, func(files map[string]string) { files[file] = flipped(data, at, byte(1+random.IntN(255))) })
				}
			}
			t.Logf("recovered everything %d times, and refused %d times", outcomes[true], outcomes[false])
		})
	}
}

// places favours a file's end, where a table has its index and footer. They are
// few, as Pebble can spend a second on searching a bad page for the flipped bit.
func places(random *rand.Rand, size int) (offsets []int) {
	if size == 0 {
		return nil
	}
	for range rounds(1, 50) {
		offsets = append(offsets, random.IntN(size), size-1-random.IntN(min(size, 1000)))
	}
	return slices.Compact(slices.Sorted(slices.Values(append(offsets, size-1))))
}

// survives reports whether a start recovers everything. If not, it must name the culprit and change nothing.
func survives(t *testing.T, files map[string]string, want, culprit string) (survived bool) {
	t.Run(culprit, func(t *testing.T) {
		fs := holding(t, files)
		report, checkErr := Check(t.Context(), Options{Dir: testDir, FS: fs})
		r, err := tryStart(t, Options{FS: fs})
		if checkErr == nil {
			defer report.Keyspace.Close()
			assert.Equal(t, want, describe(report.Keyspace))
		} else {
			assert.ErrorContains(t, checkErr, culprit)
		}
		survived = err == nil
		if survived {
			assert.Equal(t, want, describe(r.keyspace))
			return
		}
		assert.ErrorContains(t, err, culprit)
		assert.Error(t, checkErr)
		assert.True(t, maps.Equal(files, contents(t, fs, testDir)), "the files changed")
	})
	return survived
}

func TestLostFilesAreNoticedAfterACrashToo(t *testing.T) {
	for _, lost := range []string{"pebble/", "pebble/marker.manifest", "pebble/MANIFEST", ".sst"} {
		files := sampleData(t)
		maps.DeleteFunc(files, func(name, _ string) bool { return name == cleanStopFile || strings.Contains(name, lost) })
		fs := holding(t, files)
		_, err := tryStart(t, Options{FS: fs})
		assert.Error(t, err, lost)
		assert.True(t, maps.Equal(files, contents(t, fs, testDir)), "the files changed")
	}
}

func TestLogShorterThanAtTheCleanStopIsRefused(t *testing.T) {
	fs := vfs.NewMem()
	start(t, fs).stop()
	require.NoError(t, directory{fs, testDir}.writeCleanStop(1))
	_, err := tryStart(t, Options{FS: fs})
	assert.ErrorContains(t, err, "the log ends at entry 0, but ended at 1")
}

func TestInstallOfALostFilterIsRefused(t *testing.T) {
	records := slices.DeleteFunc(sampleRecords(t), func(r storedRecord) bool {
		return r.key[0] == recordPrefix && r.value[1] == 1 // staged
	})
	_, err := tryStart(t, Options{FS: storing(t, records)})
	assert.ErrorContains(t, err, "installs a staged filter that is not stored")
}

func TestCheckChangesNothing(t *testing.T) {
	files := sampleData(t)
	fs := holding(t, files)
	report, err := Check(t.Context(), Options{Dir: testDir, FS: fs})
	require.NoError(t, err)
	defer report.Keyspace.Close()
	assert.True(t, report.StoppedCleanly)
	assert.Equal(t, string(sampleFile(t, "filters.txt")), describe(report.Keyspace))
	assert.True(t, maps.Equal(files, contents(t, fs, testDir)), "the files changed")

	_, err = Check(t.Context(), Options{Dir: testDir, FS: holding(t, map[string]string{"notes": "x"})})
	assert.EqualError(t, err, "data is not a weir data directory")
}

// With fsyncs deferred, a power cut can leave a hole in the log before records that did reach the disk.
func TestGapInADeferredLog(t *testing.T) {
	fs := vfs.NewMem()
	r, err := tryStart(t, Options{FS: fs, EverySecond: true})
	require.NoError(t, err)
	r.do(add("a", bloomOf(100), items(0, 10)))
	r.do(&filter.Trust{Key: named("a")})
	want := distrusted(describe(r.keyspace))
	for range 20 {
		r.do(add("b", bloomOf(1000), items(0, 1000)))
	}
	files := contents(t, fs, testDir)
	for name, data := range files {
		if strings.HasSuffix(name, ".log") && len(data) > 8192 {
			files[name] = data[:4096] + strings.Repeat("\x00", 4096) + data[8192:]
		}
	}
	cut := holding(t, files)
	report, err := Check(t.Context(), Options{Dir: testDir, FS: cut})
	require.NoError(t, err)
	defer report.Keyspace.Close()
	assert.True(t, report.MayHaveLostWrites)
	assert.True(t, maps.Equal(files, contents(t, cut, testDir)), "the files changed")
	assert.Equal(t, want, describe(start(t, cut).keyspace))

	delete(files, deferredMarker)
	_, err = tryStart(t, Options{FS: holding(t, files)})
	assert.Error(t, err, "in a log that was synced, a gap is damage")
}
