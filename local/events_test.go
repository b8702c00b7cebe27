package local

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/dumpfixture"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/server"
)

func TestRebuilds(t *testing.T) {
	w := start(t)
	for family, add := range map[string][]any{"BF": {"BF.MADD", "BF"}, "CF": {"CF.INSERT", "CF", "ITEMS"}} {
		f := w.open(family)
		r := startReaders(t, f, false)
		r.add(w, f, 100, add...)
		for round := range 4 {
			rebuild, source := family+".REBUILD", items(0, int(r.acknowledged.Load()))
			w.do(slices.Concat(add, []any{"dropped"})...)
			w.do(rebuild, family, "BEGIN", round, "ERROR", 1e-6)
			r.add(w, f, 20, add...)
			w.send(source, rebuild, family, "ADD", round, 0)
			w.do(rebuild, family, "COMMIT", round, len(source), "FORCE")
			r.add(w, f, 20, add...)
			require.False(t, contains(t, f, []byte("dropped")))
			awaitMemory(t, f)
		}
		r.stop()
	}
}

func TestAKeyBecomesUnbuilt(t *testing.T) {
	w := start(t)
	f := w.open("k")
	require.False(t, contains(t, f, []byte("anything")))
	w.do("BF.REBUILD", "k", "BEGIN", "job")
	require.True(t, contains(t, f, []byte("anything")))
	awaitMemory(t, f)
	require.True(t, f.view.Load().probe([]byte("anything")))
	require.False(t, f.Rejects([]byte("anything")))
	w.do("BF.REBUILD", "k", "ADD", "job", 0, "row")
	w.do("BF.REBUILD", "k", "COMMIT", "job", 1)
	require.True(t, contains(t, f, []byte("row")))
	require.False(t, contains(t, f, []byte("anything")))
}

func TestFolding(t *testing.T) {
	w := start(t)
	spellings := bytes.Split([]byte("Zoë,zoe,ZOE ,Bob,bob,Eve,EVE,nobody,\U0001F600"), []byte(","))
	f := w.open("k")
	w.do("BF.RESERVE", "k", 1e-6, 1000)
	w.do("BF.REBUILD", "k", "BEGIN", "plain")
	w.do("BF.REBUILD", "k", "ADD", "plain", 0, "Zoë")
	w.do("BF.REBUILD", "k", "COMMIT", "plain", 1, "FORCE")
	w.requireSameAnswers(f, spellings)
	require.False(t, contains(t, f, []byte("ZOE ")))

	w.do("DEL", "k")
	w.do("BF.REBUILD", "k", "BEGIN", "plain again")
	w.do("BF.ADD", "k", "Bob") // The journal has it unfolded.
	w.do("BF.REBUILD", "k", "ABORT", "plain again")
	w.do("BF.REBUILD", "k", "BEGIN", "folded", "FOLD")
	w.do("BF.REBUILD", "k", "ADD", "folded", 0, "Zoë")
	w.do("BF.REBUILD", "k", "COMMIT", "folded", 1, "FORCE")
	w.do("BF.ADD", "k", "Eve")
	w.requireSameAnswers(f, spellings)
	require.True(t, f.view.Load().hasUnfolded)
	for _, spelling := range []string{"ZOE ", "Bob", "EVE"} {
		require.True(t, contains(t, f, []byte(spelling)), spelling)
	}
}

func TestImportedFilters(t *testing.T) {
	w := start(t)
	paths, err := filepath.Glob("../*/testdata/[bc]f-*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	f := w.open("k")
	for _, path := range paths {
		fixture := dumpfixture.Load(t, path)
		w.do("DEL", "k")
		for i, chunk := range fixture.Chunks {
			if err := w.client.Do(t.Context(), fixture.Type+".LOADCHUNK", "k", chunk.Iterator, chunk.Data).Err(); err != nil {
				require.Zero(t, i, "only a header can be of a layout that is refused")
				break
			}
			if i < len(fixture.Chunks)-1 {
				_, err := f.Contains(t.Context(), item(0))
				require.Error(t, err, "half a dump answers nothing")
			}
		}
		w.requireSameAnswers(f, slices.Concat(fixture.Inserted, fixture.Probes[:min(len(fixture.Probes), 2000)], items(0, 1)))
	}
}

func TestAMemberThatMissesAddsAndInstallsASnapshot(t *testing.T) {
	t.Parallel()
	needLinux(t)
	g := grouptest.New(t, 0)
	g.Configure = func(c *server.Config) { c.UnixSocket, c.Group.LogTail = nodetest.SocketPath(t), 1 }
	g.Grow(1, 1)
	voter, sidecar := g.Members[0], g.Members[1]
	w := connect(t, voter.Config.UnixSocket, "")
	w.do("BF.RESERVE", "k", 1e-6, 10000)
	f := open(t, "unix://"+sidecar.Config.UnixSocket, "k")
	r := startReaders(t, f, true)
	for range 20 {
		r.add(w, f, 10, "BF.MADD", "k")
	}
	require.Eventually(t, func() bool { return f.Shared() == nil }, patience, time.Millisecond)

	// The leader cuts its log once the sidecar has been silent for a hundred ticks. Only a snapshot changes the generation here.
	for before := attach(t, f); before.sameGeneration(); {
		g.Isolate(sidecar)
		for ticks, i := time.Tick(voter.Config.Group.Tick), 0; i < 120; i++ {
			r.add(w, f, 1, "BF.MADD", "k")
			<-ticks
		}
		w.do("SAVE")
		g.Heal()
		g.Settle()
	}
	r.add(w, f, 10, "BF.MADD", "k")
	require.False(t, contains(t, f, []byte("absent")))
}

func TestABlankKeyspaceSaysNothing(t *testing.T) {
	needLinux(t)
	w, node := startNode(t)
	w.do("BF.ADD", "k", "x")
	f, missing := w.open("k"), w.open("missing")
	node.Keyspace.Clear()
	require.False(t, saysAbsent(f, []byte("y")))
	require.False(t, saysAbsent(missing, []byte("y")))
	require.Eventually(t, func() bool { return errors.Is(missing.Shared(), errOpaque) }, patience, time.Millisecond)
	require.False(t, saysAbsent(missing, []byte("y")))
	require.NoError(t, node.Keyspace.Refill(func(*filter.Keyspace) error { return nil }))
	awaitMemory(t, missing)
}
