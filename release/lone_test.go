package release

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/dumpfixture"
	"github.com/weir/weir/internal/testing/testserver"
)

func redisBloomDump(t *testing.T, path string) []dumpfixture.Chunk {
	return dumpfixture.Load(t, filepath.Join("..", path)).Chunks
}

// writeEveryKind sends each kind of write, and has filters grow and shrink in each way that they can.
func writeEveryKind(n node) {
	n.add("bloom-default", 0, 1000)
	n.do("BF.RESERVE bloom-many-layers 0.01 4 EXPANSION 1")
	n.add("bloom-many-layers", 0, 600)
	require.Greater(n.t, n.do("BF.INFO bloom-many-layers").(map[any]any)["Number of filters"], int64(100))
	n.do("BF.RESERVE bloom-precise 0.0000001 50 EXPANSION 3")
	n.add("bloom-precise", 0, 900)
	n.do("BF.RESERVE bloom-full 0.001 50 NONSCALING")
	n.add("bloom-full", 0, 50)
	n.try("BF.MADD bloom-full", items(50, 60)...)
	n.load("bloom-imported", redisBloomDump(n.t, "bloom/testdata/bf-scaled.json"))
	n.add("bloom-imported", 0, 3000)

	n.add("cuckoo-default", 0, 3500)
	n.do("CF.INSERTNX cuckoo-default ITEMS", items(3400, 3600)...)
	n.do("CF.RESERVE cuckoo-many-tables 64 EXPANSION 1 BUCKETSIZE 2 MAXITERATIONS 20")
	n.add("cuckoo-many-tables", 0, 800)
	n.do("CF.RESERVE cuckoo-full 64 EXPANSION 0")
	n.try("CF.INSERT cuckoo-full ITEMS", items(0, 200)...)
	n.do("CF.RESERVE cuckoo-copies 100 ERROR 0.0001")
	for range 40 {
		n.add("cuckoo-copies", 0, 5)
	}
	n.remove("cuckoo-copies", 0, 3)
	n.do("CF.RESERVE cuckoo-compacted 100")
	n.add("cuckoo-compacted", 0, 600)
	n.remove("cuckoo-compacted", 150, 600)
	n.do("CF.COMPACT cuckoo-compacted")
	n.load("cuckoo-imported", redisBloomDump(n.t, "cuckoo/testdata/cf-grown-deleted.json"))
	n.add("cuckoo-imported", 600, 3000)
	n.do("COPY cuckoo-imported cuckoo-imported-compacted")
	n.remove("cuckoo-imported", 1000, 3000) // So many deletes make it compact by itself.
	n.remove("cuckoo-imported-compacted", 2900, 3000)
	n.do("CF.COMPACT cuckoo-imported-compacted")

	for _, kind := range []string{"bloom", "cuckoo"} {
		key := kind + "-rebuilt"
		n.add(key, 0, 300)
		n.beginRebuild(key, 200)
		n.add(key, 200, 400)
		n.do("COPY", key, kind+"-copied-in-rebuild")
		n.commitRebuild(key, 200)
		n.add(key, 400, 500)
		n.add(kind+"-copied-in-rebuild", 400, 450)
		n.load(kind+"-loaded", n.dump(kind+"-default"))
	}

	n.do("PEXPIREAT bloom-default 7258118400000")
	n.do("PEXPIREAT cuckoo-default 7258118400000")
	n.do("PERSIST cuckoo-default")
	n.do("GUARD.TRUST bloom-default")
	n.do("GUARD.CONFIG bloom-default MISSING-TTL 3600000 LEASE 1000 MAX-LOADS 3")
	for _, key := range []string{"bloom-deleted", "bloom-expired", "bloom-misnamed"} {
		n.add(key, 0, 10)
	}
	n.do("DEL bloom-deleted")
	n.do("PEXPIREAT bloom-expired 1")
	_, err := n.client.TxPipelined(n.t.Context(), func(tx redis.Pipeliner) error {
		tx.Rename(n.t.Context(), "bloom-misnamed", "bloom-renamed")
		tx.BFMAdd(n.t.Context(), "bloom-renamed", items(10, 20)...)
		return nil
	})
	require.NoError(n.t, err)
}

func (n node) usedMemory() (total int64) {
	for _, key := range n.keys() {
		total += n.do("MEMORY USAGE", key).(int64)
	}
	return total
}

// writeAtTheLimit raises maxmemory a byte at a time, with a new write each time, until one gets memory.
// The log then has a write that missed by a byte and another that fitted exactly.
func writeAtTheLimit(n node, format string) {
	used, refused := n.usedMemory(), false
	for spare := int64(0); n.usedMemory() == used; spare++ {
		n.do("CONFIG SET maxmemory", used+spare)
		err := n.try(fmt.Sprintf(format, spare)).Err()
		if err != nil {
			require.ErrorContains(n.t, err, "OOM")
			refused = true
		}
	}
	require.True(n.t, refused, format)
}

func TestLogCloseToMaxMemory(t *testing.T) {
	forEachRelease(t, "log", func(t *testing.T, f files) {
		n := startRecorder(t)
		n.add("bloom-flushed", 0, 10)
		n.do("FLUSHALL")
		writeEveryKind(n)
		n.do("BF.RESERVE bloom-grown-at-limit 0.01 20")
		n.do("CF.RESERVE cuckoo-grown-at-limit 16")
		writeAtTheLimit(n, "BF.ADD bloom-grown-at-limit item:%d")
		writeAtTheLimit(n, "CF.ADD cuckoo-grown-at-limit item:%d")
		writeAtTheLimit(n, "BF.RESERVE bloom-at-limit-%04d 0.01 10")
		writeAtTheLimit(n, "CF.RESERVE cuckoo-at-limit-%04d 10")
		writeAtTheLimit(n, "COPY bloom-renamed bloom-copy-at-limit-%04d")
		acknowledged := n.describe()
		require.Contains(t, n.do("INFO persistence"), "rdb_saves:0")
		f.recordKilled(t, n)
		require.Equal(t, acknowledged, f.description(t))
	}, func(t *testing.T, f files) {
		n := f.open(t)
		n.do("SAVE")
		require.NoError(t, n.Restart())
		require.Equal(t, f.description(t), connect(t, n.Server).describe(), "after a snapshot by this build")
	})
}

func TestSnapshotOfEveryKind(t *testing.T) {
	forEachRelease(t, "snapshot", func(t *testing.T, f files) {
		n := startRecorder(t)
		writeEveryKind(n)
		n.do("SAVE")
		n.add("bloom-many-layers", 600, 700)
		n.add("cuckoo-many-tables", 800, 1000)
		f.recordKilled(t, n)
	}, func(t *testing.T, f files) {
		n := f.open(t)
		n.requirePresent("bloom-many-layers", 0, 700)
		n.requirePresent("cuckoo-many-tables", 0, 1000)
	})
}

func TestKilledInMidRebuild(t *testing.T) {
	keys := []string{"bloom-old", "cuckoo-old", "bloom-unbuilt", "cuckoo-unbuilt"}
	forEachRelease(t, "rebuild", func(t *testing.T, f files) {
		n := startRecorder(t)
		n.add("bloom-old", 0, 300)
		n.add("cuckoo-old", 0, 300)
		for _, key := range keys {
			n.beginRebuild(key, 200)
			n.add(key, 300, 400)
		}
		n.do("SAVE")
		for _, key := range keys {
			n.add(key, 400, 500)
		}
		f.recordKilled(t, n)
	}, func(t *testing.T, f files) {
		n := f.open(t)
		for _, key := range keys {
			n.requirePresent(key, 0, 500)
			n.beginRebuild(key, 500)
			n.add(key, 500, 600)
			n.commitRebuild(key, 500)
			n.requirePresent(key, 0, 600)
		}
	})
}

// dumps are kept by their keys' names, in a file beside the others in an archive.
type dumps map[string][]dumpfixture.Chunk

const dumpsFile = "dumps.json"

// recordDumps keeps a dump of every filter, and a description of the filters that they load as.
func recordDumps(t *testing.T, f files) {
	source, all := startRecorder(t), dumps{}
	writeEveryKind(source)
	for _, key := range source.keys() {
		all[key] = source.dump(key)
	}
	data, err := json.Marshal(all)
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, dumpsFile), data, 0o644))
	f.pack(t, dir)
	f.saveDescription(t, all.loadInto(startRecorder(t)).describe())
}

func (f files) dumps(t *testing.T) (all dumps) {
	data, err := os.ReadFile(filepath.Join(f.unpack(t), dumpsFile))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &all))
	return all
}

func (d dumps) loadInto(n node) node {
	for key, chunks := range d {
		n.load(key, chunks)
	}
	return n
}

func TestDumps(t *testing.T) {
	forEachRelease(t, "dumps", recordDumps, func(t *testing.T, f files) {
		require.Equal(t, f.description(t), f.dumps(t).loadInto(connect(t, testserver.Weir(t))).describe())
	})
}

// The imports are of the same release's dumps. A snapshot has each header, and the log half of the chunks.
func TestHalfLoadedImport(t *testing.T) {
	dumpsBeside := func(f files) files { return files(strings.TrimSuffix(string(f), "import") + "dumps") }
	half := func(chunks []dumpfixture.Chunk) int { return (len(chunks) + 1) / 2 }
	forEachRelease(t, "import", func(t *testing.T, f files) {
		n, all := startRecorder(t), dumpsBeside(f).dumps(t)
		for key, chunks := range all {
			n.load(key, chunks[:1])
		}
		n.do("SAVE")
		for key, chunks := range all {
			n.load(key, chunks[1:half(chunks)])
		}
		f.recordKilled(t, n)
	}, func(t *testing.T, f files) {
		n := f.open(t)
		for key, chunks := range dumpsBeside(f).dumps(t) {
			require.Error(t, n.try(family(key)+".EXISTS", key, "item:0").Err(), "%s answers before it is whole", key)
			n.load(key, chunks[half(chunks):])
		}
		require.Equal(t, dumpsBeside(f).description(t), n.describe())
	})
}

func TestBackup(t *testing.T) {
	const file = "backup.weir"
	restore := func(t *testing.T, f files, program string) node {
		dir := filepath.Join(t.TempDir(), "data")
		run(t, program, "restore", filepath.Join(f.unpack(t), file), "--dir", dir)
		return connect(t, testserver.WeirFrom(t, program, "--dir", dir))
	}
	forEachRelease(t, "backup", func(t *testing.T, f files) {
		n, dir := startRecorder(t), t.TempDir()
		writeEveryKind(n)
		run(t, *recorder, "backup", filepath.Join(dir, file), "--url", n.URL)
		f.pack(t, dir)
		f.saveDescription(t, restore(t, f, *recorder).describe())
	}, func(t *testing.T, f files) {
		require.Equal(t, f.description(t), restore(t, f, testserver.WeirBinary(t)).describe())
	})
}

func run(t *testing.T, program string, args ...string) {
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}
