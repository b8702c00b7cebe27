package migrate

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
)

// afterPipelines is a go-redis hook that sees each pipeline once it has its replies.
type afterPipelines func([]redis.Cmder)

func (afterPipelines) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (afterPipelines) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (see afterPipelines) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		see(cmds)
		return err
	}
}

// afterFirstPage acts between the first and second pages of the source's scan.
func (p pair) afterFirstPage(act func()) {
	acted := false
	p.from.AddHook(afterPipelines(func(cmds []redis.Cmder) {
		if cmds[0].Name() == "type" && !acted {
			acted = true
			act()
		}
	}))
}

// fromRedis has a source with enough keys for several pages of SCAN.
func fromRedis(t *testing.T) (pair, *launch.Server) {
	server := testserver.Redis(t)
	p := pair{t, dial(t, server.Addr, 0), dial(t, nodetest.Start(t).Addr(), 0)}
	fill := []any{"MSET"}
	for i := range 3000 {
		fill = append(fill, i, "")
	}
	p.do(p.from, fill...)
	p.do(p.from, "SAVE")
	return p, server
}

func (p pair) planError() error {
	m, err := Plan(p.Context(), p.from, p.to, "*")
	if err == nil {
		m.Close()
	}
	return err
}

func (p pair) awaitInfo(server *redis.Client, field string) {
	require.Eventually(p, func() bool { return strings.Contains(server.Info(p.Context()).Val(), field) }, time.Minute, 10*time.Millisecond)
}

func TestRestartDuringTheScanFails(t *testing.T) {
	p, server := fromRedis(t)
	p.afterFirstPage(func() { require.NoError(t, server.Restart()) })
	assert.ErrorContains(t, p.planError(), "lost during SCAN, as it is when a server restarts")
}

func TestFailoverDuringTheScanFails(t *testing.T) {
	p, server := fromRedis(t)
	p.afterFirstPage(func() { p.do(p.from, "REPLICAOF", "127.0.0.1", server.Port()) })
	assert.ErrorContains(t, p.planError(), "failover")
}

func TestRestartAfterTheScanFails(t *testing.T) {
	p, server := fromRedis(t)
	m := p.plan("*")
	require.NoError(t, server.Restart())
	_, err := run(t.Context(), m, Options{})
	assert.ErrorContains(t, err, "restarted")
}

// A proxy or a name in DNS can send each connection to a different server.
func TestNothingIsCopiedFromAnotherServerThanWasSearched(t *testing.T) {
	p := newPair(t)
	searched, other := testserver.Weir(t), testserver.Weir(t)
	p.do(dial(t, searched.Addr, 0), "BF.MADD", "k", "old", "new")
	p.do(dial(t, other.Addr, 0), "BF.ADD", "k", "old")
	backend := searched
	p.from = redis.NewClient(&redis.Options{Addr: searched.Addr, Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, backend.Addr)
	}})
	defer p.from.Close()
	m := p.plan("*")
	backend = other
	searched.Kill()
	_, err := run(t.Context(), m, Options{})
	assert.ErrorContains(t, err, "more than one server")
	assert.Empty(t, p.targetKeys())
}

func TestAReplicaNeedsItsLink(t *testing.T) {
	primary := testserver.Redis(t, "--repl-diskless-sync-delay", "0")
	p, _ := fromRedis(t)
	p.do(p.from, "REPLICAOF", "127.0.0.1", primary.Port())
	p.awaitInfo(p.from, "master_link_status:up")
	assert.NoError(t, p.planError())
	primary.Kill()
	p.awaitInfo(p.from, "master_link_status:down")
	assert.ErrorContains(t, p.planError(), "replica whose link to its primary is down")
}

func TestValkeysFiltersAreReportedAsNotCopied(t *testing.T) {
	p := newPair(t)
	p.do(p.from, "BF.ADD", "valkey", "x")
	p.do(p.from, "BF.ADD", "fine", "x")
	p.from.AddHook(afterPipelines(func(cmds []redis.Cmder) {
		for _, cmd := range cmds {
			if cmd.Name() == "type" && cmd.Args()[1] == "valkey" {
				cmd.(*redis.StatusCmd).SetVal("bloomfltr")
			}
		}
	}))
	assert.Equal(t, map[string]error{"valkey": ErrValkey, "fine": nil}, p.migrate(Options{}))
	assert.Equal(t, []string{"fine"}, p.targetKeys())
}

func TestAClusterMustNotBeResharding(t *testing.T) {
	start := func() (server *launch.Server, busPort string) {
		busPort, err := launch.FreePort()
		require.NoError(t, err)
		return testserver.Redis(t, "--cluster-enabled", "yes", "--cluster-port", busPort), busPort
	}
	owner, _ := start()
	empty, emptyBusPort := start()
	p := pair{t, dial(t, owner.Addr, 0), dial(t, nodetest.Start(t).Addr(), 0)}
	require.NoError(t, p.from.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	p.do(p.from, "CLUSTER", "MEET", "127.0.0.1", empty.Port(), emptyBusPort)
	emptyID := fmt.Sprint(p.do(dial(t, empty.Addr, 0), "CLUSTER", "MYID"))
	require.Eventually(t, func() bool { return strings.Contains(p.from.ClusterNodes(t.Context()).Val(), emptyID) }, time.Minute, 10*time.Millisecond)
	assert.NoError(t, p.planError())
	p.do(p.from, "CLUSTER", "SETSLOT", 7, "MIGRATING", emptyID)
	assert.ErrorContains(t, p.planError(), "moving a slot")
}
