package protocol_test

import (
	"cmp"
	"net"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/internal/testing/dumpfixture"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
)

func (c dumpClient) payload(key string) []byte {
	c.t.Helper()
	payload, err := c.redis.Dump(c.t.Context(), key).Result()
	require.NoError(c.t, err)
	return []byte(payload)
}

func TestRedisBloomPayloadsSurviveCrashesAndGoBack(t *testing.T) {
	fixtures, config := dumpfixture.LoadPayloads(t, "../filter/dump/testdata/payloads.json"), nodetest.Config(t)
	c := newDumpClient(t, nodetest.StartWith(t, config).Addr(), "BF", 2)
	for _, fixture := range fixtures {
		c.must("RESTORE", fixture.Name, 0, fixture.Payload)
	}
	for range 2 { // from the log, and then from a snapshot
		config.FS = config.FS.(*crashfs.FS).CrashClone(vfs.CrashCloneCfg{})
		c = newDumpClient(t, nodetest.StartWith(t, config).Addr(), "BF", 3)
		for _, fixture := range fixtures {
			if fixture.Items > 0 {
				assert.NotContains(t, c.lookUp(fixture.Name, dumpItems("item:", fixture.Items)), false, fixture.Name)
			}
			positives := dumpfixture.Fixture{}.Positives(c.lookUp(fixture.Name, dumpItems("probe:", 500)))
			assert.Equal(t, fixture.FalsePositives, positives, fixture.Name)
			if !fixture.HoldsDecimal {
				theirs := cmp.Or(string(fixture.Uncompressed), string(fixture.Payload))
				assert.Equal(t, dumpfixture.Seal(dumpfixture.Value([]byte(theirs)), 9), c.payload(fixture.Name), fixture.Name)
			}
		}
		c.must("SAVE")
	}
}

func TestPayloadsMoveBetweenServers(t *testing.T) {
	eachDumpLayout(t, []string{"BF", "CF"}, func(c dumpClient, items [][]byte) {
		other, probes := newDumpClient(c.t, nodetest.Start(c.t).Addr(), c.family, 3), dumpItems("absent", 20000)
		other.must("RESTORE", "moved", 0, c.payload("k"))
		assert.NotContains(c.t, other.lookUp("moved", items), false)
		assert.Equal(c.t, c.lookUp("k", probes), other.lookUp("moved", probes))
		c.add("k", probes[:3000])
		other.add("moved", probes[:3000])
		assert.Equal(c.t, c.payload("k"), other.payload("moved"), "the two grow alike")
	})
}

func TestPayloadsKeepFoldingAndWindows(t *testing.T) {
	c := newDumpClient(t, nodetest.Start(t).Addr(), "BF", 3)
	for _, reserve := range [][]any{{"BF.RESERVE", "k", 1e-6, 100, "FOLD"}, {"CF.RESERVE", "k", 100, "FOLD"}, {"BF.RESERVE", "k", 1e-6, 100, "FOLD", "WINDOW", 1}} {
		c.must("FLUSHALL")
		c.must(reserve...)
		c.must(reserve[0].(string)[:2]+".ADD", "k", "Straße")
		c.must("RESTORE", "copy", 0, c.payload("k"))
		assert.Equal(t, []bool{true, false}, c.lookUp("copy", [][]byte{[]byte("STRASSE"), []byte("Weg")}))
	}
	assert.Eventually(t, func() bool { return !c.redis.BFExists(t.Context(), "copy", "Straße").Val() }, 10*time.Second, 20*time.Millisecond)
}

func TestRestoreSetsTheExpiry(t *testing.T) {
	c := newDumpClient(t, nodetest.Start(t).Addr(), "BF", 2)
	c.must("BF.ADD", "k", "a")
	payload, deadline := c.payload("k"), time.Now().Add(time.Hour).UnixMilli()
	c.must("RESTORE", "k", 60_000, payload, "REPLACE")
	assert.InDelta(t, time.Minute, c.redis.PTTL(t.Context(), "k").Val(), float64(30*time.Second))
	c.must("RESTORE", "k", deadline, payload, "REPLACE", "ABSTTL")
	assert.Equal(t, deadline, c.redis.PExpireTime(t.Context(), "k").Val().Milliseconds())
}

func TestOnlyWholeFiltersOfUpTo64MiBAreDumped(t *testing.T) {
	c := newDumpClient(t, nodetest.Start(t).Addr(), "BF", 2)
	c.must("BF.RESERVE", "large", 0.01, 60_000_000)
	assert.ErrorContains(t, c.redis.Dump(t.Context(), "large").Err(), "the limit is 64 MiB; use weir export")
	c.must("BF.ADD", "small", "a")
	c.load("loading", c.scan("small", 0))
	assert.ErrorContains(t, c.redis.Dump(t.Context(), "loading").Err(), "incomplete")
	c.must("BF.REBUILD", "unbuilt", "BEGIN", "job")
	assert.ErrorContains(t, c.redis.Dump(t.Context(), "unbuilt").Err(), "unbuilt")
}

// Redis has no filters without its module, but its MIGRATE sends AUTH, SELECT and RESTORE alike for every type.
func TestMigrateOfAnotherTypeLeavesItInRedis(t *testing.T) {
	source := redis.NewClient(&redis.Options{Addr: testserver.Redis(t).Addr})
	defer source.Close()
	config := nodetest.Config(t)
	config.Password = "secret"
	host, port, err := net.SplitHostPort(nodetest.StartWith(t, config).Addr())
	require.NoError(t, err)
	for name, create := range map[string][]any{
		"string": {"SET", "string", make([]byte, 100_000)}, "list": {"RPUSH", "list", "a"}, "set": {"SADD", "set", "a"},
		"zset": {"ZADD", "zset", 1, "a"}, "hash": {"HSET", "hash", "a", "b"}, "stream": {"XADD", "stream", "*", "a", "b"},
	} {
		require.NoError(t, source.Do(t.Context(), create...).Err())
		err := source.Do(t.Context(), "MIGRATE", host, port, name, 3, 10_000, "AUTH", "secret").Err()
		assert.ErrorContains(t, err, "the payload holds a value of type "+name+",")
		assert.EqualValues(t, 1, source.Exists(t.Context(), name).Val())
	}
}
