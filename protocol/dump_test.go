package protocol_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/internal/testing/dumpfixture"
	"github.com/weir/weir/internal/testing/nodetest"
)

func TestDumpFixturesLoadAcrossCrashes(t *testing.T) {
	paths, err := filepath.Glob("../*/testdata/[bc]f-*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		for protocol := 2; protocol <= 3; protocol++ {
			t.Run(fmt.Sprint(filepath.Base(path), "/RESP", protocol), func(t *testing.T) {
				checkDumpFixture(t, dumpfixture.Load(t, path), protocol)
			})
		}
	}
}

func checkDumpFixture(t *testing.T, fixture dumpfixture.Fixture, protocol int) {
	config := nodetest.Config(t)
	c := newDumpClient(t, nodetest.StartWith(t, config).Addr(), fixture.Type, protocol)
	crash := func() {
		if protocol == 3 { // recover from a snapshot rather than the log
			c.must("SAVE")
		}
		config.FS = config.FS.(*crashfs.FS).CrashClone(vfs.CrashCloneCfg{})
		c = newDumpClient(t, nodetest.StartWith(t, config).Addr(), fixture.Type, protocol)
	}
	pieces := shuffledDumpPieces(fixture.Chunks[1:])
	c.load("k", fixture.Chunks[0])
	c.load("k", pieces[1:]...)
	c.load("k", pieces[1]) // a repeat does not stand in for the one missing
	crash()
	for _, verb := range []string{"EXISTS", "MEXISTS", "ADD", "SCANDUMP"} {
		assert.ErrorContains(t, c.try(verb, "k", 0).Err(), "incomplete", verb)
	}
	c.load("k", pieces[0])
	crash()

	assert.Equal(t, fixture.Chunks, c.dump("k"))
	assert.Equal(t, fixture.FalsePositives, fixture.Positives(c.lookUp("k", fixture.Probes)))
	c.add("k", fixture.More)
	assert.NotContains(t, c.lookUp("k", fixture.More), false)
	if fixture.Type == "BF" {
		assert.Equal(t, fixture.FalsePositivesAfterMore, fixture.Positives(c.lookUp("k", fixture.Probes)))
	}
}

func shuffledDumpPieces(chunks []dumpfixture.Chunk) (pieces []dumpfixture.Chunk) {
	for _, chunk := range chunks {
		iterator := chunk.Iterator - int64(len(chunk.Data))
		for data := range slices.Chunk(chunk.Data, len(chunk.Data)/3+1) {
			iterator += int64(len(data))
			pieces = append(pieces, dumpfixture.Chunk{Iterator: iterator, Data: data})
		}
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(pieces), func(i, j int) { pieces[i], pieces[j] = pieces[j], pieces[i] })
	return pieces
}

// eachDumpLayout runs a test on a filter of several layers at "k", which holds the items given.
func eachDumpLayout(t *testing.T, families []string, test func(c dumpClient, items [][]byte)) {
	fixtures := map[string]string{"BF": "../bloom/testdata/bf-scaled.json", "CF": "../cuckoo/testdata/cf-grown-2.json"}
	for _, family := range families {
		for _, layout := range []string{"native", "imported"} {
			t.Run(family+"/"+layout, func(t *testing.T) {
				c, items := newDumpClient(t, nodetest.Start(t).Addr(), family, 2), dumpItems("item", 4000)
				if layout == "imported" {
					c.load("k", dumpfixture.Load(t, fixtures[family]).Chunks...)
				}
				c.add("k", items)
				test(c, items)
			})
		}
	}
}

func TestDumpMovesBetweenConnections(t *testing.T) {
	eachDumpLayout(t, []string{"BF", "CF"}, func(c dumpClient, items [][]byte) {
		first, second := c.scan("k", 0), c.scan("k", 0)
		for i, header := range []dumpfixture.Chunk{first, second} {
			key, probes := fmt.Sprint("copy", i), dumpItems("absent", 20000)
			c.load(key, c.another().finish("k", header)...)
			assert.NotContains(c.t, c.lookUp(key, items), false)
			assert.Equal(c.t, c.lookUp("k", probes), c.lookUp(key, probes))
		}
		assert.ErrorContains(c.t, c.try("SCANDUMP", "k", first.Iterator).Err(), "no dump")
	})
}

func TestBloomDumpOutlastsGrowth(t *testing.T) {
	eachDumpLayout(t, []string{"BF"}, func(c dumpClient, items [][]byte) {
		layers := len(c.dump("k")) - 1
		header := c.scan("k", 0)
		c.add("k", dumpItems("more", 50000))
		chunks := c.finish("k", header)
		require.Len(c.t, chunks, 1+layers)
		require.Greater(c.t, len(c.dump("k")), len(chunks))
		c.load("copy", chunks...)
		assert.NotContains(c.t, c.lookUp("copy", items), false)
	})
}

func TestCuckooDumpFailsAfterAWrite(t *testing.T) {
	eachDumpLayout(t, []string{"CF"}, func(c dumpClient, items [][]byte) {
		for _, write := range [][]any{{"CF.ADD", "k", "x"}, {"CF.DEL", "k", items[0]}, {"CF.COMPACT", "k"}} {
			chunk := c.scan("k", c.scan("k", 0).Iterator)
			c.must(write...)
			assert.ErrorContains(c.t, c.try("SCANDUMP", "k", chunk.Iterator).Err(), "written to")
		}
		for _, writesAfter := range []bool{true, false} { // all in one log entry
			ctx, pipe := c.t.Context(), c.redis.TxPipeline()
			pipe.CFAdd(ctx, "k", "x")
			begun := pipe.Do(ctx, "CF.SCANDUMP", "k", 0)
			if writesAfter {
				pipe.CFAdd(ctx, "k", "y")
			}
			_, err := pipe.Exec(ctx)
			require.NoError(c.t, err)
			header, _ := dumpChunk(begun)
			assert.Equal(c.t, writesAfter, c.try("SCANDUMP", "k", header.Iterator).Err() != nil)
		}
	})
}

func TestDumpFailsOnceTheKeyIsReplaced(t *testing.T) {
	eachDumpLayout(t, []string{"BF", "CF"}, func(c dumpClient, _ [][]byte) {
		header := c.scan("k", 0)
		c.must("COPY", "k", "twin")
		c.must("RENAME", "twin", "k")
		assert.ErrorContains(c.t, c.try("SCANDUMP", "k", header.Iterator).Err(), "replaced")
	})
}

func TestDumpsSharingAConnectionAreNotConfused(t *testing.T) {
	eachDumpLayout(t, []string{"BF", "CF"}, func(c dumpClient, items [][]byte) {
		more := dumpItems("more", 20000)
		older := c.scan("k", 0)
		c.add("k", more)
		if _, err := dumpChunk(c.try("SCANDUMP", "k", 0)); older.Iterator == 1 {
			assert.ErrorContains(c.t, err, "unfinished dump")
		} else {
			assert.NoError(c.t, err)
		}
		if c.family == "CF" {
			assert.ErrorContains(c.t, c.try("SCANDUMP", "k", older.Iterator).Err(), "written to")
		} else {
			c.load("older", c.finish("k", older)...)
			assert.NotContains(c.t, c.lookUp("older", items), false)
		}
		c.load("newer", c.dump("k")...)
		assert.NotContains(c.t, c.lookUp("newer", append(items, more...)), false)
	})
}

func TestNativeLoadRefusesStrayChunks(t *testing.T) {
	c := newDumpClient(t, nodetest.Start(t).Addr(), "BF", 3)
	c.must("BF.RESERVE", "k", 0.01, 14_000_000)
	c.add("k", dumpItems("item", 10))
	chunks, later := c.dump("k"), c.dump("k")
	require.Len(t, chunks, 3, "a layer of over 16 MiB")
	assert.ErrorContains(t, c.redis.Do(t.Context(), "CF.LOADCHUNK", "copy", chunks[0].Iterator, chunks[0].Data).Err(), "of a bloom filter")
	c.load("copy", chunks[:2]...)
	assert.ErrorContains(t, c.offer("copy", later[2]), "another dump")
	assert.ErrorContains(t, c.offer("copy", dumpfixture.Chunk{Iterator: 2, Data: []byte{0}}), "another dump")
	assert.ErrorContains(t, c.offer("copy", dumpfixture.Chunk{Iterator: chunks[2].Iterator, Data: chunks[2].Data[:99]}), "damaged")
	c.load("copy", chunks[2], chunks[2])
	c.add("copy", dumpItems("more", 1000))
	assert.ErrorContains(t, c.offer("copy", chunks[2]), "already complete")
	assert.NotContains(t, c.lookUp("copy", append(dumpItems("item", 10), dumpItems("more", 1000)...)), false)
}

func TestLoadRefusesOlderLayoutsAndEndlessGaps(t *testing.T) {
	c := newDumpClient(t, nodetest.Start(t).Addr(), "CF", 3)
	old := dumpfixture.Load(t, "../bloom/testdata/bf-single.json").Header()
	old[12] = 1 // the flags
	assert.ErrorContains(t, c.redis.Do(t.Context(), "BF.LOADCHUNK", "old", 1, old).Err(), "older RedisBloom layout: 32-bit hashing")

	header := dumpfixture.Load(t, "../cuckoo/testdata/cf-default.json").Chunks[0]
	copy(header.Data[8:], []byte{0, 0, 1}) // 65,536 buckets
	c.load("k", header)
	pipe := c.redis.Pipeline()
	for i := range 1 << 14 {
		pipe.CFLoadChunk(t.Context(), "k", int64(3+2*i), "x")
	}
	_, err := pipe.Exec(t.Context())
	assert.ErrorContains(t, err, "too many gaps")
}

func TestUnbuiltFilterRefusesToDump(t *testing.T) {
	n := nodetest.Start(t)
	_, err := n.Keyspace.Do(&filter.BeginRebuild{
		Key: filter.Key{Name: "k"}, Settings: filter.Settings{Capacity: 100, ErrorRate: 0.01}, DeclareOnly: true,
	})
	require.NoError(t, err)
	assert.ErrorContains(t, newDumpClient(t, n.Addr(), "BF", 2).try("SCANDUMP", "k", 0).Err(), "unbuilt")
}

func TestRepeatedRequestGetsItsChunkAgain(t *testing.T) {
	eachDumpLayout(t, []string{"BF", "CF"}, func(c dumpClient, items [][]byte) {
		var chunks []dumpfixture.Chunk
		for chunk := c.scan("k", 0); chunk.Iterator != 0; {
			chunks = append(chunks, chunk)
			lost := c.scan("k", chunk.Iterator)
			chunk = c.another().scan("k", chunk.Iterator)
			require.Equal(c.t, lost, chunk)
		}
		c.load("copy", chunks...)
		assert.NotContains(c.t, c.lookUp("copy", items), false)
	})
}
