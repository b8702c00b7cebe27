package group_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/group"
	"github.com/weir/weir/group/wire"
	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/persist"
	"github.com/weir/weir/server"
)

// alone runs a member's directory without its group flags.
func alone(m *grouptest.Member) server.Config {
	config := m.Config
	config.Group = nil
	return config
}

func storage(m *grouptest.Member) persist.Options {
	return persist.Options{Dir: m.Config.Dir, FS: m.Config.FS}
}

func fill(t *testing.T, m *grouptest.Member) {
	lone := nodetest.StartWith(t, alone(m))
	m.Node = lone.Node
	m.Dial().Expect("BF.ADD own x", ":1")
	m.Dial().Expect("GUARD.TRUST own", `+"OK"`)
	lone.Stop()
	m.Node = nil
}

// refusal starts a member if it is down, and returns why it stops.
func refusal(g *grouptest.Group, m *grouptest.Member) error {
	if m.Node == nil {
		if err := m.TryStart(); err != nil {
			return err
		}
	}
	g.Await("it fails", func() bool { return m.Failure() != nil })
	defer m.Stop()
	return m.Failure()
}

func TestAGroupOfOneCannotJoinAnother(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 0)
	m := g.Prepare(false)
	join := m.Config.Group.Join
	m.Config.Group.Join, m.Founds = nil, true
	m.Start().Stop()
	m.Config.Group.Join = join
	require.ErrorContains(t, refusal(g, m), "belongs to another group")
}

func TestAWriteAppliesOnceAlthoughItsNodeIsDroppedMeanwhile(t *testing.T) {
	t.Parallel()
	g := grouptest.New(t, 0)
	g.Configure = func(c *server.Config) { c.Group.DropAfter = time.Millisecond }
	g.Grow(1, 1)
	voter, sidecar := g.Members[0], g.Members[1]
	g.Cut(voter.Name, sidecar.Name)
	c := sidecar.Dial()
	c.Send("CF.ADD", "c", "x")
	awaitReply(g, voter.Dial(), "CF.COUNT c x", ":1")
	g.Isolate(sidecar)
	g.Await("it is dropped", func() bool { return voter.Group.Status().Sidecars == 0 })
	g.Heal()
	c.Receive()
	g.Settle()
	c = sidecar.Dial() // the first may still count as in the pipeline that failed
	c.Expect("CF.ADD c y", ":1")
	c.Expect("CF.COUNT c x", ":1")
}

func TestALoneServersDataStartsAGroup(t *testing.T) {
	t.Parallel()
	g := grouptest.New(t, 0)
	first := g.Prepare(false)
	fill(t, first)
	first.Start()
	g.Grow(1, 1)
	g.Members[2].Dial().Expect("GUARD.CHECK own token x y", `[ +"load" +"absent" ]`)
	assert.Equal(t, 2, first.Group.Status().Voters)
	assert.Equal(t, 1, first.Group.Status().Sidecars)
}

func TestANodeWithDataIsRefusedAndKeepsIt(t *testing.T) {
	t.Parallel()
	m := grouptest.Start(t, 1, 0).Prepare(false)
	fill(t, m)
	require.ErrorContains(t, m.TryStart(), "filters of its own")
	m.Config = alone(m)
	m.Start().Dial().Expect("BF.EXISTS own x", ":1")
}

func TestAMembersDirectoryNeedsItsFlags(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 1)
	m := g.Members[1]
	m.Dial().Expect("BF.ADD k x", ":1")
	m.Stop()
	flags := m.Config
	m.Config = alone(m)
	require.ErrorIs(t, m.TryStart(), persist.ErrMember)
	m.Config = flags
	m.Config.Group.Sidecar = false
	require.ErrorContains(t, m.TryStart(), "give --sidecar")

	report, err := persist.Check(t.Context(), storage(m))
	require.NoError(t, err)
	assert.True(t, report.Member)
	report.Keyspace.Close()

	m.Config.Group.Sidecar = true
	m.Start().Dial().Expect("BF.MEXISTS k x y", "[ :1 :0 ]")
}

func TestAnotherSecretCannotJoin(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 0)
	m := g.Prepare(false)
	var err error
	m.Config.Group.Credentials, err = wire.NewCredentials("another secret")
	require.NoError(t, err)
	require.ErrorIs(t, m.TryStart(), wire.ErrUnauthenticated)
	assert.Len(t, g.Members[0].Group.Members(t.Context()), 1)
}

func TestAMemberOfOneGroupCannotJoinAnother(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 1)
	outsider, sidecar := g.Prepare(false), g.Members[1]
	outsider.Config.Group.Join, outsider.Founds = nil, true
	outsider.Start()
	sidecar.Stop()
	sidecar.Config.Group.Join = []string{outsider.Name}
	require.ErrorContains(t, refusal(g, sidecar), "belongs to another group")
	require.NoError(t, outsider.Failure())
}

func TestANodeWithTooLittleMemoryIsRefused(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 0)
	g.Members[0].Dial().Expect("BF.RESERVE k 0.01 10000000", `+"OK"`)
	m := g.Prepare(false)
	m.Config.MaxMemory = 1 << 20
	require.ErrorContains(t, refusal(g, m), "more than this node's --maxmemory")
}

func TestAnOlderCopyOfADirectoryStopsOrCatchesUp(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 1)
	voter, sidecar := g.Members[0], g.Members[1]
	sidecar.Stop()
	older := sidecar.Config.FS.(*crashfs.FS).CrashClone(vfs.CrashCloneCfg{})
	sidecar.Start().Dial().Expect("BF.ADD k first", ":1")
	g.Settle() // its read-index follows its word that it has the entry
	sidecar.Stop()
	sidecar.Config.FS = older
	require.ErrorContains(t, refusal(g, sidecar), "an older copy")

	voter.Stop() // a new leader does not know what the sidecar once had
	c := sidecar.Start().Dial()
	c.Send("BF.ADD", "k", "second")
	voter.Start()
	c.ExpectReply(":1")
	voter.Dial().Expect("BF.MEXISTS k first second", "[ :1 :1 ]")
}

func TestAMemberMayMoveToAnotherAddress(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 2, 1)
	for _, m := range g.Members[1:] {
		m.Stop()
		m.Name = "moved-" + m.Name
		m.Config.Group.Address = m.Name
		m.Start()
		g.Settle()
		g.Await("the group records it", func() bool {
			return find(t, g.Members[0], m.Group.Status().ID) == m.Name
		})
	}
}

func find(t *testing.T, asked *grouptest.Member, id string) (address string) {
	for _, status := range asked.Group.Members(t.Context()) {
		if status.ID == id {
			return status.Address
		}
	}
	return ""
}

func TestARemovedMemberStopsAndStaysOut(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 3, 1)
	c := g.Members[3].Dial()
	c.Expect("WEIR.GROUP REMOVE nobody", `-"ERR no member has"...`)
	for range 2 {
		leader := g.Settle()
		leader.Dial().Expect("WEIR.GROUP REMOVE "+leader.Name, `+"OK"`)
		for range 2 {
			require.ErrorContains(t, refusal(g, leader), "was removed")
		}
	}
	c.Expect("WEIR.GROUP REMOVE "+g.Settle().Group.Status().ID, `-"ERR that is the group's only voter"`)
	c.Expect("BF.ADD k x", ":1")
}

func TestRemovalKeepsAMajority(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 3, 0)
	dead := g.Members[2]
	dead.Crash(0)
	g.Settle()
	c := g.Members[0].Dial()
	assert.Contains(t, c.Do("WEIR.GROUP", "STATUS"), "unreachable")
	c.Expect("WEIR.GROUP REMOVE "+g.Members[1].Name, `-"ERR the group would have no majority"...`)
	c.Expect("WEIR.GROUP REMOVE "+dead.Name, `+"OK"`)
	assert.NotContains(t, c.Do("WEIR.GROUP", "STATUS"), "unreachable")
}

func TestASidecarThatIsLongGoneIsDroppedAndComesBack(t *testing.T) {
	t.Parallel()
	g := grouptest.New(t, 0)
	g.Configure = func(c *server.Config) { c.Group.DropAfter = time.Second }
	g.Grow(1, 1)
	voter, sidecar := g.Members[0], g.Members[1]
	sidecar.Dial().Expect("CF.ADD c x", ":1")
	sidecar.Crash(0)
	g.Await("it is dropped", func() bool { return voter.Group.Status().Sidecars == 0 })
	voter.Dial().Expect("CF.ADD c x", ":1")
	sidecar.Start()
	g.Await("it is back", func() bool { return voter.Group.Status().Sidecars == 1 })
	g.Settle()
	sidecar.Dial().Expect("CF.ADD c x", ":1")
	sidecar.Dial().Expect("CF.COUNT c x", ":3")
}

func TestASilentSidecarDoesNotHoldTheLogAndCatchesUpFromASnapshot(t *testing.T) {
	t.Parallel()
	g := grouptest.New(t, 0)
	g.Configure = func(c *server.Config) { c.Group.LogTail = 1 }
	g.Grow(1, 1)
	voter, sidecar := g.Members[0], g.Members[1]
	c, stale := voter.Dial(), sidecar.Dial()
	c.Expect("BF.ADD doomed x", ":1")
	stale.Expect("GUARD.CHECK k token 7", `[ +"load" ]`)
	stale.Expect("GUARD.DONE k token MISSING 7", ":1")
	cutOff(g, sidecar)
	c.Expect("DEL doomed", ":1")
	for i := range 10 {
		c.Expect(fmt.Sprint("BF.ADD k ", i), ":1")
	}
	g.Await("the log is cut", func() bool {
		c.Expect("BF.ADD k more", "?")
		return voter.Store.Save() == nil && voter.Group.LogEntries() < 3
	})
	g.Heal()
	g.Settle()
	stale.Expect("GUARD.CHECK k token 7", `[ +"load" ]`)
	for range 2 {
		stale.Expect("KEYS *", `[ $"k" ]`)
		stale.Expect("BF.MEXISTS k 0 9 10", "[ :1 :1 :0 ]")
		sidecar.Crash(0)
		stale = sidecar.Start().Dial()
	}
}

func TestANewNodeIsNotReadyUntilItHasTheFilters(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 0)
	g.Members[0].Dial().Expect("BF.ADD k x", ":1")
	m := g.Prepare(true)
	m.Config.MetricsAddr = "127.0.0.1:0"
	g.Cut(g.Members[0].Name, m.Name)
	c := m.Start().Dial()
	get := func(path string) (int, string) {
		response, err := http.Get("http://" + m.MetricsAddr() + path)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, string(body)
	}
	c.Expect("BF.EXISTS k x", down)
	c.Expect("READONLY", `+"OK"`)
	c.Expect("BF.EXISTS k x", down) // an empty copy is not a stale one
	c.Expect("WEIR.BACKUP START", down)
	code, text := get("/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, code)
	assert.Contains(t, text, "behind role=sidecar")

	g.Heal()
	g.Settle()
	c.Expect("BF.EXISTS k x", ":1")
	code, text = get("/readyz")
	assert.Equal(t, http.StatusOK, code)
	assert.Contains(t, text, "ok role=sidecar lag_entries=0")
	_, text = get("/metrics")
	assert.Contains(t, text, `weir_group_role{role="sidecar"} 1`)
	assert.Contains(t, text, "weir_group_current 1")
	assert.Regexp(t, `group_role:sidecar.*group_state:current.*group_leader:node0:1`, c.Do("INFO", "replication"))
}

func TestAGroupThatLostItsMajorityHasAWayBack(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 3, 2)
	survivor, other := g.Members[3], g.Members[4]
	c := survivor.Dial()
	c.Expect("BF.ADD k x", ":1")
	c.Expect("GUARD.TRUST k", `+"OK"`)
	c.Expect("BF.REBUILD k BEGIN job", `+"OK"`)
	c.Expect("BF.ADD k last", ":1")
	for _, m := range g.Members {
		m.Crash(0)
	}
	_, err := group.Recover(t.Context(), storage(survivor))
	require.NoError(t, err)
	_, err = group.Recover(t.Context(), storage(survivor))
	require.ErrorContains(t, err, "does not belong to a member")

	survivor.Config.Group.Join, survivor.Config.Group.Sidecar, survivor.Founds = nil, false, true
	survivor.Start()
	other.Start().Dial().Expect("BF.EXISTS k y", down) // it is still in the old group
	other.Stop()
	other.Config.FS = crashfs.New()
	c = other.Start().Dial()
	g.Settle()
	c.Expect("BF.MEXISTS k x last y", "[ :1 :1 :0 ]")
	c.Expect("GUARD.CHECK k token y", `[ +"load" ]`)
	c.Expect("BF.REBUILD k BEGIN again", `+"OK"`)
}

func TestAMembersBackupRestoresAsALoneServer(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 1)
	g.Members[0].Dial().Expect("BF.ADD k x", ":1")
	g.Settle()
	backup, err := g.Members[1].Store.Backup()
	require.NoError(t, err)
	m := g.Prepare(false)
	_, err = persist.Restore(t.Context(), backup, storage(m))
	require.NoError(t, err)
	require.NoError(t, backup.Close())
	m.Config = alone(m)
	m.Start().Dial().Expect("BF.MEXISTS k x y", "[ :1 :0 ]")
}
