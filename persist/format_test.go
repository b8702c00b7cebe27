package persist

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/testing/dumpfixture"
)

// sampleDir was written by the first release, with addSample before a snapshot and again after it. It never changes.
const sampleDir = "testdata/format1"

// addSample makes every kind of filter in every state, with every mutation. Its keys start with the prefix.
func (r *running) addSample(prefix string, spareDB uint8) {
	key := func(name string) filter.Key { return named(prefix + name) }
	r.do(&filter.Create{Key: key("bloom"), Settings: bloomOf(1000)})
	r.do(add(prefix+"bloom", bloomOf(1000), items(0, 100)))
	r.do(&filter.Trust{Key: key("bloom")})
	r.do(&filter.DistrustAll{})
	r.do(add(prefix+"bloom-grown", bloomOf(10), items(0, 100)))
	r.do(&filter.Trust{Key: key("bloom-grown")})
	r.do(&filter.Distrust{Key: key("bloom-grown")})
	r.do(&filter.Trust{Key: key("bloom")})
	r.do(&filter.ConfigureGuard{Key: key("bloom"), Config: filter.GuardConfig{MissingTTL: time.Hour, Lease: time.Second, MaxLoads: 3, Audit: filter.Unchanged}})

	r.do(add(prefix+"cuckoo-counters", cuckooOf(1000), append(items(0, 100), slices.Repeat(items(0, 1), 40)...)))
	r.do(add(prefix+"cuckoo-grown", cuckooOf(16), items(0, 150)))
	r.do(&filter.DeleteItems{Key: key("cuckoo-grown"), Items: items(100, 150)})
	r.do(&filter.Compact{Key: key("cuckoo-grown")})

	r.do(&filter.Copy{Transfer: filter.Transfer{From: key("bloom"), To: key("copy")}})
	r.do(&filter.Rename{Transfer: filter.Transfer{From: key("copy"), To: key("expiring")}})
	r.do(&filter.Expire{Key: key("expiring"), Millis: time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()})
	r.do(&filter.Expire{Key: key("bloom"), Millis: 1000, Relative: true})
	r.do(&filter.Persist{Key: key("bloom")})
	r.do(add(prefix+"deleted", bloomOf(10), items(0, 1)))
	r.do(&filter.Delete{Keys: []filter.Key{key("deleted")}})
	r.do(&filter.Create{Key: filter.Key{DB: spareDB, Name: "flushed"}, Settings: bloomOf(10)})
	r.do(&filter.Flush{First: spareDB, Last: spareDB})
	r.do(&filter.Create{Key: filter.Key{DB: spareDB, Name: "empty"}, Settings: cuckooOf(10)})

	r.load(key("bloom-imported"), filter.Bloom, "../bloom/testdata/bf-scaled.json", 1000)
	r.load(key("cuckoo-imported"), filter.Cuckoo, "../cuckoo/testdata/cf-grown-1.json", 1000)
	r.load(key("half-loaded"), filter.Bloom, "../bloom/testdata/bf-scaled.json", 1)

	began := r.do(&filter.BeginRebuild{Key: key("unbuilt"), Settings: bloomOf(100)})
	r.do(add(prefix+"unbuilt", bloomOf(100), items(0, 100)))
	r.do(&filter.EndRebuild{Rebuild: filter.Rebuild{Key: key("unbuilt"), Began: uint64(began)}})
	r.rebuild(key("rebuilt"))
	r.do(&filter.BeginRebuild{Key: key("bloom-grown"), Settings: bloomOf(100)}) // and never finished
}

func (r *running) load(key filter.Key, kind filter.Kind, fixture string, mostChunks int) {
	chunks := dumpfixture.Load(r.t, fixture).Chunks
	r.do(&filter.LoadHeader{Key: key, Kind: kind, Header: chunks[0].Data})
	for _, chunk := range chunks[1:min(len(chunks), 1+mostChunks)] {
		r.do(&filter.LoadChunk{Key: key, Kind: kind, Offset: uint64(chunk.Iterator) - 1 - uint64(len(chunk.Data)), Bytes: chunk.Data})
	}
}

func (r *running) rebuild(key filter.Key) {
	rebuild := filter.Rebuild{Key: key, Began: uint64(r.do(&filter.BeginRebuild{Key: key, Settings: bloomOf(100)}))}
	staged, err := r.keyspace.Stage(bloomOf(200))
	require.NoError(r.t, err)
	defer staged.Close()
	for _, item := range items(0, 50) {
		require.NoError(r.t, staged.Add([]murmur.Hash{murmur.Sum(item)}))
	}
	r.do(add(key.Name, bloomOf(100), items(50, 100)))
	r.do(&filter.TrimJournal{Rebuild: rebuild})
	id, err := staged.Store()
	require.NoError(r.t, err)
	r.do(&filter.Install{Rebuild: rebuild, Staged: id, Rebuilt: filter.Rebuilt{Job: "job", Items: 50, Millis: 7}})
}

func sampleFile(t testing.TB, name string) []byte {
	data, err := os.ReadFile(sampleDir + "/" + name)
	require.NoError(t, err)
	return data
}

func sampleData(t testing.TB) map[string]string { return contents(t, vfs.Default, sampleDir+"/data") }

func TestCommittedFormat(t *testing.T) {
	want := string(sampleFile(t, "filters.txt"))
	restored := vfs.NewMem()
	require.NoError(t, restore(t, restored, sampleFile(t, "backup.weir")))
	for fs, want := range map[vfs.FS]string{holding(t, sampleData(t)): want, restored: distrusted(want)} {
		for range 2 { // the second start finds the log in a snapshot
			r := start(t, fs)
			assert.Equal(t, want, describe(r.keyspace))
			r.keyspace.Read(func(v filter.View) {
				checkSample(t, v, "saved-")
				checkSample(t, v, "logged-")
			})
			r.stop()
		}
	}
}

func checkSample(t *testing.T, v filter.View, prefix string) {
	found := make([]bool, 100)
	for _, name := range []string{"bloom", "bloom-grown", "cuckoo-counters", "cuckoo-grown", "expiring", "unbuilt", "rebuilt"} {
		require.NoError(t, v.At(named(prefix+name)).Lookup(items(0, 100), found))
		assert.NotContains(t, found, false, prefix+name)
	}
	assert.ErrorIs(t, v.At(named(prefix+"half-loaded")).Lookup(items(0, 100), found), filter.ErrLoading)
	assert.Equal(t, uint64(100), v.At(named(prefix+"unbuilt")).Journaled())
	assert.Equal(t, uint64(41), v.At(named(prefix+"cuckoo-counters")).Cuckoo().Copies(items(0, 1)[0]))
}

type storedRecord struct{ key, value []byte }

func sampleRecords(t testing.TB) (records []storedRecord) {
	file, err := os.Open(sampleDir + "/backup.weir")
	require.NoError(t, err)
	defer file.Close()
	r, err := newBackupReader(file)
	require.NoError(t, err)
	require.NoError(t, r.each(func(key, value []byte) error {
		records = append(records, storedRecord{slices.Clone(key), slices.Clone(value)})
		return nil
	}))
	return records
}

func TestSampleLogsEveryMutation(t *testing.T) {
	kinds := map[string]bool{}
	for _, record := range sampleRecords(t) {
		if record.key[0] == logPrefix {
			entry, err := filter.DecodeEntry(record.value[1:])
			require.NoError(t, err)
			kinds[fmt.Sprintf("%T", entry.Mutations[0])] = true
		}
	}
	assert.Len(t, kinds, 20)
}

// storing returns a data directory that holds just these records.
func storing(t testing.TB, records []storedRecord) vfs.FS {
	fs := vfs.NewMem()
	options := newVolume(Options{FS: fs}).pebbleOptions(fs)
	db, err := pebble.Open(fs.PathJoin(testDir, pebbleDir), options)
	require.NoError(t, err)
	for _, record := range records {
		require.NoError(t, db.Set(record.key, record.value, pebble.NoSync))
	}
	require.NoError(t, db.Close())
	return fs
}

func TestNewerFormatIsRefusedByName(t *testing.T) {
	const want = "stored in format version 2, but this weir reads only version 1"
	files := sampleData(t)
	files[formatFile] = fmt.Sprintf(formatText, 2)
	_, err := tryStart(t, Options{FS: holding(t, files)})
	assert.ErrorContains(t, err, want)

	backup := sampleFile(t, "backup.weir")
	backup[len(backupMagic)] = 2
	assert.ErrorContains(t, restore(t, vfs.NewMem(), backup), want)

	for _, prefix := range []byte{recordPrefix, headerPrefix, pagePrefix, logPrefix} {
		records := sampleRecords(t)
		records[slices.IndexFunc(records, func(r storedRecord) bool { return r.key[0] == prefix })].value[0] = 2
		_, err := tryStart(t, Options{FS: storing(t, records)})
		assert.ErrorContains(t, err, want)
	}
}
