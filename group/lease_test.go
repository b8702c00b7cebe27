package group_test

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/local"
	"github.com/weir/weir/server"
)

// endless outlasts a test, so a write that waits for such a lease to run out fails it.
const endless = time.Hour

func withLease(length time.Duration) func(*server.Config) {
	return func(c *server.Config) { c.Group.Lease = length }
}

// startLeasing has one voter, so that no election can make writes wait.
func startLeasing(t *testing.T, length time.Duration, sidecars int) *grouptest.Group {
	g := grouptest.New(t, 0)
	g.Configure = withLease(length)
	g.Grow(1, sidecars)
	return g
}

func awaitLease(g *grouptest.Group, m *grouptest.Member) {
	g.Await(m.Name+" holds a lease", m.Group.HoldsLease)
}

func TestAHolderSaysAbsentWithoutAMessage(t *testing.T) {
	t.Parallel()
	g := startLeasing(t, endless, 1)
	sidecar := g.Members[1]
	c := sidecar.Dial()
	c.Expect("BF.ADD k x", ":1")
	c.Expect("GUARD.TRUST k", `+"OK"`)
	g.Await("lookups bring a lease", func() bool { return c.Do("BF.EXISTS", "k", "y") == ":0" && sidecar.Group.Status().Lease > 0 })
	assert.Contains(t, g.Members[0].Dial().Do("INFO", "replication"), "group_lease_holders:1")
	c.Expect("BF.ADD k own", ":1")
	assert.Zero(t, sidecar.Group.Status().LeaseWait, "a write through the only holder waits for nothing")

	g.Isolate(sidecar)
	c.Expect("BF.MEXISTS k x y", "[ :1 :0 ]")
	c.Expect("BF.EXISTS missing y", ":0")
	c.Expect("GUARD.CHECK k token y", `[ +"absent" ]`)
	c.Expect("BF.CARD k", down)
}

func TestEveryAcknowledgementWaitsForHolders(t *testing.T) {
	t.Parallel()
	g := startLeasing(t, endless, 2)
	holder := g.Members[2]
	reader := holder.Dial()
	awaitLease(g, holder)
	for _, writer := range g.Members[:2] {
		c := writer.Dial()
		expectHeld := func(command, reply string) {
			t.Helper()
			resume := holder.Group.HoldApplier()
			c.Send(strings.Fields(command)...)
			g.Await(command+" applies", func() bool { return writer.Group.HeldBatches() == 1 })
			assert.NoError(t, writer.Group.Confirm()) // the leader has had its say
			assert.Equal(t, 1, writer.Group.HeldBatches(), command)
			resume()
			c.ExpectReply(reply)
		}
		expectHeld("BF.ADD k x", ":1")
		reader.Expect("BF.EXISTS k x", ":1")
		expectHeld("BF.ADD k x", ":0")

		c.Expect("MULTI", `+"OK"`)
		c.Expect("BF.ADD other x", `+"QUEUED"`)
		c.Expect("BF.EXISTS k x", `+"QUEUED"`)
		expectHeld("EXEC", "[ :1 :1 ]")

		reader.Expect("GUARD.CHECK k token marked", `[ +"load" ]`)
		reader.Expect("GUARD.DONE k token MISSING marked", ":1")
		reader.Expect("GUARD.CHECK k token marked", `[ +"absent" ]`)
		expectHeld("BF.ADD k marked", ":1")
		assert.NotContains(t, reader.Do("GUARD.CHECK", "k", "token", "marked"), "absent")
		reader.Do("GUARD.DONE", "k", "token", "FOUND", "marked")

		c.Expect("BF.REBUILD k BEGIN job", `+"OK"`)
		c.Do("BF.REBUILD", "k", "ADD", "job", "0", "rebuilt")
		expectHeld("BF.REBUILD k COMMIT job 1 FORCE", `+"OK"`)
		reader.Expect("BF.EXISTS k rebuilt", ":1")
		expectHeld("DEL k other", ":2")
	}
}

func TestAnIdleOrStoppedSidecarDelaysNoWrite(t *testing.T) {
	t.Parallel()
	g := startLeasing(t, endless, 2)
	leader, idle, stopping := g.Members[0], g.Members[1], g.Members[2]
	awaitLease(g, stopping)
	idle.Crash(0)
	stopping.Stop()
	require.Zero(t, leader.Group.Status().LeaseHolders)
	leader.Dial().Expect("BF.ADD k x", ":1")
	require.Zero(t, leader.Group.Status().LeaseWait)
}

func TestALeaseIsRenewedOnlyWhileItIsNeeded(t *testing.T) {
	t.Parallel()
	g := startLeasing(t, group.DefaultLease, 1)
	leader, sidecar := g.Members[0], g.Members[1]
	awaitLease(g, sidecar)
	first := sidecar.Group.LeaseUntil()
	g.Await("it is renewed", func() bool { return sidecar.Group.LeaseUntil() > first })
	g.Await("it lapses", func() bool { return sidecar.Group.Status().Lease == 0 && leader.Group.Status().LeaseHolders == 0 })
}

// requireRunOut is for the moment after a write, which a member cannot have applied, was acknowledged.
func requireRunOut(t *testing.T, holder *grouptest.Member) {
	t.Helper()
	require.LessOrEqual(t, holder.Group.LeaseUntil(), clock.Now())
}

func TestAStuckHolderDelaysWritesOnce(t *testing.T) {
	t.Parallel()
	g := startLeasing(t, group.MaxLease/2, 1)
	leader, stuck := g.Members[0], g.Members[1]
	c := leader.Dial()
	awaitLease(g, stuck)
	defer stuck.Group.HoldApplier()()
	c.Expect("BF.ADD k first", ":1")
	requireRunOut(t, stuck)
	g.Await("its last grant runs out", func() bool { return !stuck.Group.HoldsLease() && leader.Group.Status().LeaseHolders == 0 })

	waited, until := leader.Group.Status().LeaseWait, stuck.Group.Ticks()+10
	g.Await("it is asked for a while", func() bool {
		c.Do("BF.ADD", "k", "later")
		return !stuck.Group.HoldsLease() && stuck.Group.Ticks() > until
	})
	require.Equal(t, waited, leader.Group.Status().LeaseWait)
}

func TestAWriteThatHasAppliedSucceedsWithoutTheLeader(t *testing.T) {
	t.Parallel()
	g := startLeasing(t, group.MaxLease, 2)
	writer, holder := g.Members[1], g.Members[2]
	c, before := writer.Dial(), writer.Keyspace.Index()
	awaitLease(g, holder)
	g.Isolate(holder)
	c.Send("BF.ADD", "k", "x")
	g.Await("it applies", func() bool { return writer.Keyspace.Index() > before })
	g.Isolate(writer)
	c.ExpectReply(":1")
	requireRunOut(t, holder)
}

// The others have leases off, so only the replicated state can tell them what to wait for.
func TestANewLeaderWaitsOutTheLeasesOfTheOld(t *testing.T) {
	t.Parallel()
	for name, depose := range map[string]func(*grouptest.Group, *grouptest.Member) (holder *grouptest.Member){
		"partition": func(g *grouptest.Group, leader *grouptest.Member) *grouptest.Member {
			awaitLease(g, leader)
			g.Isolate(leader)
			return leader
		},
		"handover": func(g *grouptest.Group, leader *grouptest.Member) *grouptest.Member {
			sidecar := g.Members[1]
			awaitLease(g, sidecar)
			g.Isolate(sidecar)
			leader.Stop()
			return sidecar
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startLeasing(t, 2*time.Second, 1)
			g.Configure = withLease(0)
			g.Grow(2, 0)
			holder, other := depose(g, g.Members[0]), g.Members[2]
			awaitReply(g, other.Dial(), "BF.ADD k x", ":")
			requireRunOut(t, holder)
			g.Await("leases end", func() bool { return other.Group.Status().GroupLease == 0 })
		})
	}
}

func TestALeaseIsTheShorterOfTheHoldersAndTheLeaders(t *testing.T) {
	t.Parallel()
	g := startLeasing(t, endless, 0)
	for _, length := range []time.Duration{2 * endless, time.Minute, 0} {
		g.Configure = withLease(length)
		g.Grow(0, 1)
	}
	longer, shorter, without := g.Members[1], g.Members[2], g.Members[3]
	without.Dial().Expect("BF.EXISTS k x", ":0")
	awaitLease(g, longer)
	awaitLease(g, shorter)
	assert.Less(t, longer.Group.Status().Lease, endless)
	assert.Less(t, shorter.Group.Status().Lease, time.Minute)
	assert.False(t, without.Group.HoldsLease())
}

func TestAGroupWithAReleasedMemberGrantsNoLease(t *testing.T) {
	t.Parallel()
	g := grouptest.New(t, 0)
	g.Configure = func(c *server.Config) { c.Group.Level = filter.ReleasedLevel }
	g.Grow(1, 1)
	upgrade := func(m *grouptest.Member) {
		m.Stop()
		m.Config.Group.Level = filter.NewestLevel
		m.Start()
		g.Settle()
	}
	leader := g.Members[0]
	upgrade(leader)
	until := leader.Group.Ticks() + 20
	g.Await("it has had time to change that", func() bool { return leader.Group.HoldsLease() || leader.Group.Ticks() > until })
	require.Zero(t, leader.Group.LeaseUntil())
	upgrade(g.Members[1])
	awaitLease(g, leader)
}

func TestASidecarsSharedMemorySaysAbsent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("skipped: only Linux shares memory")
	}
	t.Parallel()
	g := startLeasing(t, endless, 0)
	sidecar := g.Prepare(true)
	sidecar.Config.UnixSocket = nodetest.SocketPath(t)
	sidecar.Start()
	c := g.Settle().Dial()
	c.Expect("BF.RESERVE k 0.000001 1000", `+"OK"`)
	c.Expect("GUARD.TRUST k", `+"OK"`)
	f, err := local.Open(t.Context(), "unix://"+sidecar.Config.UnixSocket, "k")
	require.NoError(t, err)
	defer f.Close()
	for item := range byte(26) {
		id := []byte{'a' + item}
		g.Await("the memory alone answers", func() bool { return f.Rejects(id) })
		c.Expect("BF.ADD k "+string(id), ":1")
		require.False(t, f.Rejects(id))
	}
	sidecar.Stop()
	c.Expect("BF.ADD k late", ":1")
	require.False(t, f.Rejects([]byte("late")))
}
