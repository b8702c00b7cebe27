package protocol_test

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
	"github.com/weir/weir/server"
)

func withCluster(config *server.Config) { config.Cluster = new(cluster.Options) }

func startUndivided(t *testing.T) nodetest.Node {
	config := nodetest.Config(t)
	withCluster(&config)
	return nodetest.StartWith(t, config)
}

func TestAServerThatOwnsEverySlotRepliesAsRedisDoes(t *testing.T) {
	t.Parallel()
	weir := transcript.Dial(t, startUndivided(t).Addr())
	redis := transcript.Dial(t, testserver.Redis(t, "--cluster-enabled", "yes").Addr)
	redis.Expect("CLUSTER ADDSLOTSRANGE 0 16383", `+"OK"`)
	grouptest.New(t, 0).Await("Redis serves its slots", func() bool { return strings.Contains(redis.Do("CLUSTER", "INFO"), "cluster_state:ok") })
	for _, command := range []string{
		"CLUSTER KEYSLOT users", "CLUSTER KEYSLOT a{b}c", "CLUSTER KEYSLOT {}x", "CLUSTER KEYSLOT é{", "CLUSTER KEYSLOT",
		"CLUSTER COUNTKEYSINSLOT 1", "CLUSTER COUNTKEYSINSLOT 16384", "CLUSTER GETKEYSINSLOT 1 5", "CLUSTER GETKEYSINSLOT 1 -1", "CLUSTER NOPE",
		"DEL a b", "DEL {a}1 {a}2", "EXISTS a b", "RENAME a b", "WATCH a b", "COPY {a}1 {a}2 DB 1",
		"SELECT 0", "SELECT 1", "ASKING", "READONLY", "READWRITE", "WAIT 0 0", "WAIT 1 1", "WAIT x 1", "WAIT 1 x", "WAIT 1 -1",
		"MULTI", "DEL a", "DEL b", "EXEC", "EXEC",
		"MULTI", "DEL a b", "EXEC",
		"MULTI", "DEL {a}1", "PING", "EXISTS {a}2", "EXEC",
	} {
		args := strings.Fields(command)
		assert.Equal(t, redis.Do(args...), weir.Do(args...), command)
	}
}

func TestAServerThatOwnsEverySlotDescribesItself(t *testing.T) {
	t.Parallel()
	n := startUndivided(t)
	c, id := transcript.Dial(t, n.Addr()), cluster.Node{Address: n.Addr()}.ID()
	_, port, _ := net.SplitHostPort(n.Addr())
	c.Expect("CLUSTER MYID", fmt.Sprintf("$%q", id))
	c.Expect("CLUSTER SLOTS", fmt.Sprintf(`[ [ :0 :16383 [ $"127.0.0.1" :%s $%q [ ] ] ] ]`, port, id))
	c.Expect("CLUSTER NODES", fmt.Sprintf(`$"%s %s@0 myself,master - 0 0 0 connected 0-16383\n"`, id, n.Addr()))
	c.Expect("BF.ADD foo x", ":1")
	c.Expect("CLUSTER GETKEYSINSLOT 12182 9", `[ $"foo" ]`)
	c.Expect("ROLE", `[ $"master" :1 [ ] ]`)
	assert.Contains(t, c.Do("CLUSTER", "INFO"), "cluster_state:ok")
	assert.Contains(t, c.Do("INFO"), "cluster_enabled:1")
	assert.Contains(t, c.Do("HELLO", "3"), `$"mode" $"cluster"`)

	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{n.Addr()}})
	require.NoError(t, err)
	defer client.Close()
	assert.Equal(t, rueidis.ClientModeCluster, client.Mode())
	found, err := client.Do(t.Context(), client.B().BfExists().Key("foo").Item("x").Build()).AsBool()
	require.NoError(t, err)
	assert.True(t, found)
}

func TestWithoutTheFlagThereIsNoCluster(t *testing.T) {
	t.Parallel()
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	for _, command := range []string{"CLUSTER SLOTS", "CLUSTER NOPE", "ASKING"} {
		c.Expect(command, `-"ERR This instance has cluster support disabled"`)
	}
	c.Expect("DEL a b", ":0")
}

func TestAMemberThatIsCutOffSendsClientsToAnother(t *testing.T) {
	t.Parallel()
	g := grouptest.New(t, 0)
	g.Configure = withCluster
	g.Grow(3, 1)
	sidecar := g.Members[3]
	c := sidecar.Dial()
	g.Await("the sidecar knows every voter", func() bool { return strings.Count(c.Do("CLUSTER", "SLOTS"), "127.0.0.1") == 4 })
	c.Expect("READONLY", `+"OK"`)
	g.Isolate(sidecar)
	g.Await("an add is acknowledged without the sidecar", func() bool { return strings.HasPrefix(g.Members[0].Dial().Do("BF.ADD", "foo", "x"), ":") })
	g.Await("the sidecar redirects", func() bool {
		reply := c.Do("BF.EXISTS", "foo", "x")
		assert.NotEqual(t, ":0", reply)
		return strings.HasPrefix(reply, `-"MOVED 12182 `) && !strings.Contains(reply, sidecar.Addr())
	})
}

func TestRoleAndWaitTellTheGroupsRealState(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 3, 1)
	sidecar := g.Members[3]
	g.Await("the sidecar names the leader, which lists the others", func() bool {
		for _, m := range g.Members {
			_, port, _ := net.SplitHostPort(m.Addr())
			if role := m.Dial().Do("ROLE"); strings.HasPrefix(role, `[ $"master" :`) && strings.Count(role, "127.0.0.1") == 3 {
				return strings.HasPrefix(sidecar.Dial().Do("ROLE"), `[ $"slave" $"127.0.0.1" :`+port+` $"connected" :`)
			}
		}
		return false
	})
	c := g.Members[0].Dial()
	c.Expect("BF.ADD k x", ":1")
	c.Expect("WAIT 3 0", ":3")
	sidecar.Stop()
	c.Expect("BF.ADD k y", ":1")
	c.Expect("WAIT 2 0", ":2")
	c.Expect("WAIT 3 50", ":1..2")
}

func TestAClusterClientOutlivesTheOnlyMemberThatItWasGiven(t *testing.T) {
	t.Parallel()
	g := grouptest.New(t, 0)
	g.Configure = withCluster
	g.Grow(3, 0)
	leader := g.Settle()
	c := leader.Dial()
	g.Await("the leader knows every voter", func() bool { return strings.Count(c.Do("CLUSTER", "SLOTS"), "127.0.0.1") == 3 })
	client := goredis.NewClusterClient(&goredis.ClusterOptions{Addrs: []string{leader.Addr()}, DialerRetries: 1})
	defer client.Close()
	g.Await("an add is acknowledged", func() bool { return client.BFAdd(t.Context(), "k", "before").Err() == nil })
	leader.Crash(0)
	g.Await("another member takes an add", func() bool { return client.BFAdd(t.Context(), "k", "after").Err() == nil })
	assert.Equal(t, []bool{true, true}, client.BFMExists(t.Context(), "k", "before", "after").Val())
}

func TestANewMemberGetsItsShardsRecordOfSlots(t *testing.T) {
	t.Parallel()
	port, err := launch.FreePort()
	require.NoError(t, err)
	layout, err := cluster.Parse(fmt.Sprintf("[[shard]]\nname = 'a'\nslots = '0-16383'\nnodes = ['127.0.0.1:%s']", port))
	require.NoError(t, err)
	g := grouptest.New(t, 0)
	g.Configure = func(c *server.Config) {
		c.Cluster, c.Group.LogTail = &cluster.Options{Layout: layout, Shard: "a"}, 1
		if len(g.Members) == 1 {
			c.Port, _ = strconv.Atoi(port)
		}
	}
	g.Grow(1, 0)
	founder := g.Members[0].Dial()
	founder.Expect("WEIR.SHARD CLAIM 0-8191", `+"OK"`)
	founder.Expect("BF.ADD {b}held x", ":1")
	founder.Expect("SAVE", `+"OK"`)
	g.Grow(0, 1)
	sidecar := g.Members[1].Dial()
	sidecar.Expect("BF.MEXISTS {b}held x y", "[ :1 :0 ]")
	sidecar.Expect("BF.EXISTS {a}unreceived x", `-"NOSLOT"...`)
	assert.Contains(t, sidecar.Do("CLUSTER", "NODES"), "myself,slave")
}
