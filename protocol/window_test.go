package protocol_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
)

func TestATurnInvalidatesTheKey(t *testing.T) {
	node, skip := nodetest.StartSkipping(t, nodetest.Config(t))
	c := transcript.Dial(t, node.Addr())
	c.Do("HELLO", "3")
	c.Expect("BF.INSERT k WINDOW 3600 ITEMS a", "[ #t ]")
	c.Expect("CLIENT TRACKING ON", `+"OK"`)
	skip(time.Hour)
	c.Expect("BF.EXISTS k a", "#t")
	skip(15 * time.Minute)
	c.ExpectReply(`>[ $"invalidate" [ $"k" ] ]`)
	c.Expect("BF.EXISTS k a", "#f")
	c.Expect("BF.INFO k WINDOW", `{ +"Window" :3600 }`)
}

func TestRestoreKeepsEachItemsAge(t *testing.T) {
	node, skip := nodetest.StartSkipping(t, nodetest.Config(t))
	c, items := newDumpClient(t, node.Addr(), "BF", 3), dumpItems("item", 500)
	c.must("BF.RESERVE", "k", 1e-9, 500, "WINDOW", 3600)
	c.add("k", items)
	payload := c.redis.Dump(t.Context(), "k").Val()
	skip(30 * time.Minute)
	c.must("RESTORE", "k", 0, payload, "REPLACE")
	skip(29 * time.Minute)
	assert.NotContains(t, c.lookUp("k", items), false)
	skip(16 * time.Minute)
	assert.NotContains(t, c.lookUp("k", items), true)
}

func TestADumpOutlastsTurnsAndKeepsEachItemsAge(t *testing.T) {
	node, skip := nodetest.StartSkipping(t, nodetest.Config(t))
	c := newDumpClient(t, node.Addr(), "BF", 3)
	old, recent := dumpItems("old", 500), dumpItems("recent", 500)
	c.must("BF.RESERVE", "k", 1e-9, 500, "WINDOW", 3600)
	c.load("empty", c.dump("k")...)
	c.add("empty", old)
	c.add("k", old)
	skip(45 * time.Minute)
	c.add("k", recent)
	header := c.scan("k", 0)
	skip(30 * time.Minute)
	c.load("copy", c.finish("k", header)...)
	skip(29 * time.Minute)
	assert.NotContains(t, c.lookUp("copy", old), true)
	assert.NotContains(t, c.lookUp("copy", recent), false)
	skip(16 * time.Minute)
	assert.NotContains(t, c.lookUp("copy", recent), true)
}
