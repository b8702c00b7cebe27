package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
)

func statusAsJSON(t *testing.T, args ...string) (rows []statusRow) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(mustOperate(t, append([]string{"status", "--json"}, args...)...)), &rows))
	return rows
}

func TestStatusFlagsWhatNeedsAttention(t *testing.T) {
	addr := nodetest.Start(t).Addr()
	t.Setenv("WEIR_URL", "redis://"+addr)
	assert.Equal(t, "No filters.\n", mustOperate(t, "status"))
	assert.JSONEq(t, "[]", mustOperate(t, "status", "--json"))
	c := transcript.Dial(t, addr)
	for _, command := range []string{
		"BF.REBUILD fine BEGIN j CAPACITY 5000 ERROR 0.001", "BF.REBUILD fine ADD j 0 a", "BF.REBUILD fine COMMIT j 1", "BF.MEXISTS fine a b c d",
		"BF.RESERVE grown 0.001 2", "BF.MADD grown a b c",
		"BF.RESERVE fixed 0.001 2 NONSCALING", "BF.MADD fixed a b",
		"CF.REBUILD new BEGIN j",
		"BF.ADD failing a", "BF.REBUILD failing BEGIN j", "BF.REBUILD failing ABORT j",
	} {
		require.NotRegexp(t, "^-", c.Do(strings.Fields(command)...), command)
	}
	library := redis.NewClient(&redis.Options{Addr: addr})
	defer library.Close()
	require.NoError(t, library.BFReserve(t.Context(), "part", 0.01, 20_000_000).Err())
	first, err := library.BFScanDump(t.Context(), "part", 0).Result()
	require.NoError(t, err)
	c.Expect("DEL part", ":1")
	require.NoError(t, library.BFLoadChunk(t.Context(), "part", first.Iter, first.Data).Err())

	flags := map[string][]string{}
	for _, row := range statusAsJSON(t, "--flagged") {
		flags[row.Name] = row.Flags
	}
	assert.Equal(t, map[string][]string{
		"grown": {"outgrown"}, "fixed": {"full"}, "new": {"unbuilt"}, "part": {"half-loaded"}, "failing": {"rebuild-failing"},
	}, flags)
	table := mustOperate(t, "status")
	assert.Regexp(t, `(?m)^0 +fine +bloom +1 +5,000 +[\d.]+ KiB +0.1% +~0% +75% +(now|.* ago) +-$`, table)
	assert.Regexp(t, `new +cuckoo .* 100% +- +never \(running: 0 items\) +unbuilt`, table)
	assert.Regexp(t, `rebuild-failing: .*\n  failing in database 0: ".+"`, table)
}

func TestStatusListsEveryPageAndDatabase(t *testing.T) {
	addr := nodetest.Start(t).Addr()
	c := transcript.Dial(t, addr)
	for i := range 1100 {
		c.Do("BF.ADD", fmt.Sprint("k", i), "x")
	}
	c.Do("SELECT", "15")
	c.Do("CF.ADD", "\x1b[2J\t\n\xff", "x")
	c.Do("CF.ADD", "ünï", "x")

	url := "redis://" + addr
	assert.Len(t, statusAsJSON(t, "--url", url), 1102)
	assert.Len(t, statusAsJSON(t, "--url", url+"/0?protocol=2"), 1100)
	assert.Len(t, statusAsJSON(t, "--url", url, "--match", "k1?"), 10)
	assert.Equal(t, "\x1b[2J\t\n\xff", string(statusAsJSON(t, "--url", url+"/15")[0].NameBytes))
	whole := mustOperate(t, "status", "--url", url)
	assert.Equal(t, 2, strings.Count(whole, "LAST REBUILD"))
	assert.Equal(t, 1100, strings.Count(whole, " bloom "))
	table := mustOperate(t, "status", "--url", url+"/15")
	assert.Contains(t, table, ` "\x1b[2J\t\n\xff" `)
	assert.Contains(t, table, " ünï ")
}

func TestStatusEscapesControlCharacters(t *testing.T) {
	const name = "é\x1b\x7f\u009b\u202e\u2066\U000e0001"
	addr := nodetest.Start(t).Addr()
	t.Setenv("WEIR_URL", "redis://"+addr)
	transcript.Dial(t, addr).Do("BF.ADD", name, "x")
	assert.Contains(t, mustOperate(t, "status", "--json"), `"name":"é\u001b\u007f\u009b\u202e\u2066\udb40\udc01"`)
	assert.Equal(t, name, statusAsJSON(t)[0].Name)
	assert.Contains(t, mustOperate(t, "status"), `"é\x1b\x7f\u009b\u202e\u2066\U000e0001"`)
}
