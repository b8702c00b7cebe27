package cluster

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/hashslot"
)

func shardTable(name, slots, nodes string) string {
	return fmt.Sprintf("[[shard]]\nname = %q\nslots = %q\nnodes = [%s]\n", name, slots, nodes)
}

func TestALayoutMustGiveEachSlotToOneShard(t *testing.T) {
	a := shardTable("a", "0-99", `"a:1"`)
	for text, refusal := range map[string]string{
		a:                                        "no shard is given slots 100-16383",
		a + shardTable("b", "99-16383", `"b:1"`): `slot 99 is given to "a" too`,
		a + shardTable("a", "100-16383", `"b:1"`):                  "used twice",
		a + shardTable("b", "100-16384", `"b:1"`):                  "is not a slot",
		a + shardTable("b", "100-16383", `"a:1"`):                  "a:1 is listed twice",
		a + shardTable("b", "100-16383", ``):                       "at least one",
		a + shardTable("b", "100-16383", `"b"`):                    "HOST:PORT",
		a + shardTable("b", "100-16383", `"b c:1"`):                "HOST:PORT",
		a + shardTable("b c", "100-16383", `"b:1"`):                "name must be",
		a + shardTable("b", "100-16383", `"b:1"`) + "node = \"x\"": "unknown key shard.node",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, refusal)
	}
	layout, err := Parse("[[filter]]\nkey = \"k\"\n")
	require.NoError(t, err)
	assert.Nil(t, layout)
}

func FuzzParse(f *testing.F) {
	f.Add(shardTable("a", "0-99,16383", `"a:1", "[::1]:2"`) + shardTable("b", "100-16382", `"b:1"`) + shardTable("c", "", `"c:1"`))
	f.Fuzz(func(t *testing.T, text string) {
		layout, _ := Parse(text)
		if layout == nil {
			return
		}
		total := 0
		for _, shard := range layout.Shards {
			total += shard.Slots.Len()
		}
		require.Equal(t, hashslot.Count, total)
	})
}

func FuzzParseReport(f *testing.F) {
	f.Add("+leading abc\r\n")
	f.Add("-ERR This instance has cluster support disabled\r\n")
	f.Fuzz(func(t *testing.T, line string) {
		if seen := parseReport(line); seen.health != Down {
			require.Contains(t, line, seen.health.String())
		}
	})
}
