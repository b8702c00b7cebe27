package protocol_test

import (
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
	"github.com/weir/weir/persist"
	"github.com/weir/weir/protocol/command"
)

// erratic is steered by all that could differ between two runs, and is stopped by a limit.
const erratic = `local t = {a = 1, b = 2, c = 3, [{}] = 4}
	for k in pairs(t) do redis.call('cf.add', KEYS[1], tostring(k) .. math.random() .. table.concat(redis.call('time'))) end
	redis.call('pexpire', KEYS[1], 1e9 + math.random(1e6))
	redis.call('bf.add', KEYS[1] .. ':' .. redis.call('pttl', KEYS[1]), redis.call('memory', 'usage', KEYS[1]))
	local s = 'x'
	while true do redis.call('cf.add', KEYS[1], #s) s = s .. s:sub(math.random(#s)) .. s end`

func TestScriptsSurviveAPowerCut(t *testing.T) {
	config := nodetest.Config(t)
	node := nodetest.StartWith(t, config)
	c := transcript.Dial(t, node.Addr())
	c.Expect("CONFIG SET cf-initial-size 5000 bf-error-rate 0.002", `+"OK"`)
	assert.Contains(t, c.Do("EVAL", erratic, "1", "k"), "more than 64 MiB")
	before := grouptest.Digest(node.Keyspace)
	require.Len(t, before, 2)

	config.FS = config.FS.(*crashfs.FS).CrashClone(vfs.CrashCloneCfg{})
	_, err := persist.Check(t.Context(), persist.Options{Dir: config.Dir, FS: config.FS, Logger: config.Logger, Interpreter: command.NewInterpreter()})
	require.NoError(t, err)
	assert.Equal(t, before, grouptest.Digest(nodetest.StartWith(t, config).Keyspace))
}

func TestScriptsWorkThroughAnyMember(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 2, 1)
	add := redis.NewScript("return redis.call('bf.add', KEYS[1], ARGV[1])")
	exists := redis.NewScript("return redis.call('bf.exists', KEYS[1], ARGV[1])")
	var clients []*redis.Client
	for _, m := range g.Members {
		clients = append(clients, redis.NewClient(&redis.Options{Addr: m.Addr()}))
		defer clients[len(clients)-1].Close()
	}
	for i := range 9 {
		require.NoError(t, add.Run(t.Context(), clients[i%3], []string{"b"}, i).Err())
		assert.EqualValues(t, 1, exists.RunRO(t.Context(), clients[(i+1)%3], []string{"b"}, i).Val())
	}
	sidecar := g.Members[2].Dial()
	sidecar.Expect("CONFIG SET cf-initial-size 5000", `+"OK"`)
	assert.Contains(t, sidecar.Do("EVAL", erratic, "1", "k"), "more than 64 MiB")
	g.Settle()
	g.Await("the members are alike", func() bool {
		want := grouptest.Digest(g.Members[2].Keyspace)
		return assert.ObjectsAreEqual(want, grouptest.Digest(g.Members[0].Keyspace)) && assert.ObjectsAreEqual(want, grouptest.Digest(g.Members[1].Keyspace))
	})
}

// The writing script is long enough to pause for readers, and the reading one to start again in a paced view.
func TestNobodySeesHalfOfAScript(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: nodetest.Start(t).Addr()})
	defer client.Close()
	const (
		dawdle = " for i = 1, ARGV[1] do end "
		write  = "redis.call('flushdb')" + dawdle + "redis.call('bf.add', 'a', 1)" + dawdle + "redis.call('bf.add', 'b', 1) return 1"
		read   = "local a = redis.call('exists', 'a')" + dawdle + "return a + redis.call('exists', 'b')"
	)
	require.NoError(t, client.Eval(t.Context(), write, nil, 0).Err())
	var tasks errgroup.Group
	done := make(chan struct{})
	for _, count := range []func() (int64, error){
		func() (int64, error) { return client.Exists(t.Context(), "a", "b").Result() },
		func() (int64, error) { return client.Eval(t.Context(), read, nil, 0).Int64() },
		func() (int64, error) { return client.Eval(t.Context(), read, nil, 50_000).Int64() },
	} {
		tasks.Go(func() error {
			for {
				select {
				case <-done:
					return nil
				default:
				}
				if n, err := count(); n != 2 {
					return fmt.Errorf("saw %d of the two keys: %w", n, err)
				}
			}
		})
	}
	for range 10 {
		assert.NoError(t, client.Eval(t.Context(), write, nil, 200_000).Err())
	}
	close(done)
	require.NoError(t, tasks.Wait())
}

func TestAPipelineOfScriptsIsOneEntry(t *testing.T) {
	node := nodetest.Start(t)
	c, index := transcript.Dial(t, node.Addr()), node.Keyspace.Index()
	const add, exists = "EVAL \"return redis.call('bf.add', 'k', ARGV[1])\" 0 ", "EVAL \"return redis.call('bf.exists', 'k', ARGV[1])\" 0 "
	c.SendRaw(exists + "a\r\n" + add + "a\r\nBF.ADD k b\r\n" + exists + "b\r\nSELECT 1\r\n" + add + "a\r\n")
	for _, reply := range []string{":0", ":1", ":1", ":1", `+"OK"`, ":1"} {
		c.ExpectReply(reply)
	}
	assert.Equal(t, index+1, node.Keyspace.Index())
}

func TestScriptsTrackAndInvalidate(t *testing.T) {
	address := nodetest.Start(t).Addr()
	reader, writer := transcript.Dial(t, address), transcript.Dial(t, address)
	reader.Expect("HELLO 3", "?")
	reader.Expect("CLIENT TRACKING ON", `+"OK"`)
	reader.Expect(`EVAL_RO "return redis.call('bf.exists', 'k', 'a')" 0`, ":0")
	writer.Expect(`EVAL "return redis.call('bf.add', 'k', 'a')" 0`, ":1")
	reader.ExpectReply(`>[ $"invalidate" [ $"k" ] ]`)
}
