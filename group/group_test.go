package group_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/internal/testing/transcript"
	"github.com/weir/weir/server"
)

const down = `-"CLUSTERDOWN"...`

func awaitReply(g *grouptest.Group, c *transcript.Client, command, reply string) {
	g.Await(command+" answers "+reply, func() bool { return strings.HasPrefix(c.Do(strings.Fields(command)...), reply) })
}

func cutOff(g *grouptest.Group, m *grouptest.Member) {
	g.Isolate(m)
	g.Await("it notices", m.Group.CutOff)
}

func TestMain(m *testing.M) {
	logging.Disable() // go-redis would log each refused connection
	m.Run()
}

func TestASidecarRepliesAsALoneServerDoes(t *testing.T) {
	t.Parallel()
	sidecar := grouptest.Start(t, 2, 1).Members[2]
	paths, err := filepath.Glob("../protocol/testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { transcript.Run(t, sidecar.Addr(), path, 3) })
	}
}

func TestAnAddThroughAnyNodeIsPresentOnEvery(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 3, 2)
	g.Degrade(2*time.Millisecond, 0)
	var clients []*transcript.Client
	for _, m := range g.Members {
		clients = append(clients, m.Dial())
	}
	for i := range 25 {
		writer, reader := clients[i%5], clients[i/5]
		writer.Expect(fmt.Sprint("BF.ADD k", i, " x"), ":1")
		reader.Expect(fmt.Sprint("BF.MEXISTS k", i, " x y"), "[ :1 :0 ]")
		writer.Expect(fmt.Sprint("BF.BULKADD k", i, " 2 , x,z"), `$"01"`)
		reader.Expect(fmt.Sprint("BF.BULKEXISTS k", i, " 2 , y,z"), `$"01"`)
		writer.Expect("CF.ADD counted x", ":1")
		reader.Expect("CF.COUNT counted x", fmt.Sprint(":", i+1))
		writer.Expect(fmt.Sprint("DEL k", i), ":1")
		reader.Expect("DBSIZE", ":1")
	}
}

func TestACutOffNodeSaysMaybeOrFails(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"leader", "sidecar"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			g := grouptest.Start(t, 3, 1)
			m := map[string]*grouptest.Member{"leader": g.Settle(), "sidecar": g.Members[3]}[role]
			c, other := m.Dial(), g.Members[1].Dial()
			c.Expect("BF.ADD k old", ":1")
			c.Expect("CF.ADD c old", ":1")
			c.Expect("GUARD.TRUST k", `+"OK"`)
			g.Isolate(m)
			awaitReply(g, other, "BF.ADD k new", ":")
			c.Expect("BF.EXISTS k new", down)

			c.Expect("BF.MEXISTS k old old", "[ :1 :1 ]")
			c.Expect("CF.EXISTS c old", ":1")
			c.Expect("PING", `+"PONG"`)
			for _, command := range []string{
				"BF.MEXISTS k old new", "BF.EXISTS missing x", "CF.EXISTS k new", "CF.COUNT c old", "EXISTS missing", "DBSIZE",
				"KEYS *", "BF.SCANDUMP k 0", "WEIR.BACKUP START", "BF.REBUILD k STATUS", "BF.ADD k refused",
				"BF.BULKEXISTS k 2 , old,new",
			} {
				c.Expect(command, down)
			}
			c.Send("BF.EXISTS", "k", "new")
			c.Send("BF.EXISTS", "k", "old")
			c.ExpectReply(down)
			c.ExpectReply(":1")
			c.Expect("GUARD.CHECK k token new never", `[ +"load" +"load" ]`)
			c.Expect("WATCH k", `+"OK"`)
			c.Expect("MULTI", `+"OK"`)
			c.Expect("EXEC", down)
			assert.Contains(t, c.Do("INFO", "replication"), "group_state:behind")

			c.Expect("READONLY", `+"OK"`)
			c.Expect("BF.MEXISTS k old new", "[ :1 :0 ]")
			c.Expect("READWRITE", `+"OK"`)
			c.Expect("BF.EXISTS k new", down)

			g.Heal()
			g.Settle()
			c.Expect("BF.MEXISTS k new refused", "[ :1 :0 ]")
			c.Expect("GUARD.CHECK k token unknown", `[ +"absent" ]`)
		})
	}
}

func TestALookupAfterSelectIsJudgedInItsOwnDatabase(t *testing.T) {
	t.Parallel()
	c := grouptest.Start(t, 1, 1).Members[1].Dial()
	c.Expect("BF.ADD k x", ":1")
	c.SendRaw("SELECT 1\r\nBF.EXISTS k x\r\n")
	c.ExpectReply(`+"OK"`)
	c.ExpectReply(":0")
}

func TestAWriteInFlightWhenTheNodeIsCutOffIsUnconfirmed(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 1)
	voter, sidecar := g.Members[0], g.Members[1]
	g.Cut(voter.Name, sidecar.Name)
	c := sidecar.Dial()
	c.SendRaw("MULTI\r\nCF.ADD c x\r\nEXEC\r\n")
	c.ExpectReply(`+"OK"`)
	c.ExpectReply(`+"QUEUED"`)
	c.ExpectReply(`-"UNCONFIRMED"...`)
	g.Heal()
	g.Settle()
	c.Expect("CF.COUNT c x", ":1") // it was sent many times
}

func TestWritesApplyOnceOverALossyNetworkAndAFailover(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 3, 1)
	leader, sidecar := g.Settle(), g.Members[3]
	g.Degrade(time.Millisecond, 0.01)
	var writers sync.WaitGroup
	for writer := range 4 {
		c := sidecar.Dial()
		writers.Go(func() {
			for range 30 {
				c.Expect(fmt.Sprint("CF.ADD c ", writer), ":1")
			}
		})
	}
	c := sidecar.Dial()
	awaitReply(g, c, "EXISTS c", ":1")
	g.Heal()
	leader.Crash(0)
	writers.Wait()
	g.Settle()
	for writer := range 4 {
		c.Expect(fmt.Sprint("CF.COUNT c ", writer), ":30")
	}
}

func TestAWriteResentToANewLeaderAppliesOnce(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 3, 1)
	leader, sidecar := g.Settle(), g.Members[3]
	g.Cut(leader.Name, sidecar.Name)
	c := sidecar.Dial()
	c.Send("CF.ADD", "c", "x")
	awaitReply(g, leader.Dial(), "CF.COUNT c x", ":1")
	leader.Stop()
	c.ExpectReply(":1")
	g.Settle()
	c.Expect("CF.COUNT c x", ":1")
}

// inParts starts a group in which the returned command takes hundreds of parts.
func inParts(t *testing.T, voters int) (_ *grouptest.Group, words []string) {
	g := grouptest.New(t, 0)
	g.Configure = func(c *server.Config) { c.Group.BatchSize = 16 }
	g.Grow(voters, 1)
	words = []string{"CF.INSERT", "c", "ITEMS"}
	for i := range 40 {
		words = append(words, fmt.Sprint(i, strings.Repeat("x", 100)))
	}
	return g, words
}

func TestThePartsOfAWriteThatFailedReachANewNodeAndAreFreed(t *testing.T) {
	t.Parallel()
	g, words := inParts(t, 1)
	voter, writer := g.Members[0], g.Members[1]
	c := writer.Dial()
	g.Cut(voter.Name, writer.Name) // so it never sends the second
	c.Send(words...)
	g.Await("the first part applies", func() bool { return voter.Group.Parts() == 1 })
	writer.Crash(0)
	g.Grow(0, 1)
	late := g.Members[2]
	require.Equal(t, 1, late.Group.Parts())
	g.Heal()
	writer.Start()
	g.Await("it is freed", func() bool { return voter.Group.Parts()+late.Group.Parts() == 0 })
	late.Dial().Expect("DBSIZE", ":0")
}

func TestAWriteInPartsAppliesWholeThroughAFailover(t *testing.T) {
	t.Parallel()
	g, words := inParts(t, 3)
	leader, writer := g.Settle(), g.Members[3]
	g.Degrade(time.Millisecond, 0)
	c, before := writer.Dial(), writer.Group.Status().Applied
	c.Send(words...)
	g.Await("a part applies", func() bool { return writer.Group.Status().Applied > before })
	leader.Crash(0)
	c.ExpectReply("[" + strings.Repeat(" :1", 40) + " ]")
	leader.Start()
	requireIdentical(t, g)
	assert.Equal(t, ":1", leader.Dial().Do("CF.COUNT", "c", words[len(words)-1]))
}

func TestALongEntryIsAPauseAndNotAnOutage(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 3, 0)
	leader := g.Settle()
	require.NoError(t, leader.Keyspace.Commit(&filter.Entry{}, func(*filter.Tx) {
		since := leader.Group.Ticks()
		g.Await("longer than a lookup waits", func() bool { return leader.Group.Ticks() > since+60 })
		assert.False(t, leader.Group.CutOff())
	}))
	assert.Same(t, leader, g.Settle())
}

func TestALoneVoterKnowsItsLastWriteAfterAPowerCut(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 0)
	m := g.Members[0]
	for i := range 10 {
		m.Dial().Expect(fmt.Sprint("BF.ADD k ", i), ":1")
		m.Crash(0)
		m.Start().Dial().Expect(fmt.Sprint("BF.EXISTS k ", i), ":1")
	}
}

func TestAnAddThroughAnyNodeClearsTheMarkOnEvery(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 2)
	a, b := g.Members[1].Dial(), g.Members[2].Dial()
	mark := func(item string) {
		a.Expect("GUARD.CHECK k token "+item, `[ +"load" ]`)
		a.Expect("GUARD.DONE k token MISSING "+item, ":1")
		a.Expect("GUARD.CHECK k token "+item, `[ +"absent" ]`)
	}
	b.Expect("BF.RESERVE k 0.01 100", `+"OK"`)
	g.Settle()
	mark("x")
	b.Expect("GUARD.CHECK k token x", `[ +"load" ]`) // marks are each node's own
	b.Expect("BF.ADD k x", ":1")
	a.Expect("GUARD.CHECK k token x", `[ +"load" ]`)

	mark("y")
	g.Isolate(g.Members[1])
	b.Expect("BF.ADD k y", ":1")
	a.Expect("GUARD.CHECK k token y", `[ +"load" ]`)
}

func TestTrackingHearsOfOtherNodesWritesUntilItIsCutOff(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 1)
	sidecar := g.Members[1]
	track := func() *transcript.Client {
		c := sidecar.Dial()
		c.Expect("HELLO 3", "?")
		c.Expect("CLIENT TRACKING ON", `+"OK"`)
		return c
	}
	c, plain := track(), sidecar.Dial()
	c.Expect("BF.EXISTS k x", "#f")
	g.Members[0].Dial().Expect("BF.ADD k x", ":1")
	c.ExpectReply(`>[ $"invalidate" [ $"k" ] ]`)
	c.Expect("BF.EXISTS k y", "#f")
	g.Isolate(sidecar)
	c.ExpectClosed()
	plain.Expect("PING", `+"PONG"`)

	c = track()
	c.Expect("BF.EXISTS k y", down)
	c.ExpectClosed()
}

func TestWatchSeesAnotherNodesWrite(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 2)
	a, b := g.Members[1].Dial(), g.Members[2].Dial()
	for _, queued := range []string{"BF.ADD other x", "PING"} {
		for _, interfere := range []bool{false, true} {
			b.Expect("CF.ADD k before", ":1")
			a.Expect("WATCH k", `+"OK"`)
			if interfere {
				b.Expect("CF.ADD k after", ":1")
			}
			a.Expect("MULTI", `+"OK"`)
			a.Expect(queued, `+"QUEUED"`)
			a.Expect("EXEC", map[bool]string{true: "*nil", false: "[ ? ]"}[interfere])
		}
	}
}

func TestOnlyTheLeadersClockExpiresAFilter(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 0)
	g.Configure = func(c *server.Config) { c.Group.Clock = func() time.Time { return time.Now().Add(24 * time.Hour) } }
	g.Grow(0, 1)
	c := g.Members[1].Dial()
	c.Expect("BF.ADD lasting x", ":1")
	g.Members[0].Dial().Expect("EXPIRE lasting 3600", ":1")
	c.Expect("BF.ADD brief x", ":1")
	c.Expect("PEXPIRE brief 20", ":1")
	awaitReply(g, c, "EXISTS brief", ":0")
	c.Expect("BF.EXISTS lasting x", ":1")
}

func TestExpiryGoesOnUnderANewLeader(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 3, 1)
	c, leader := g.Members[3].Dial(), g.Settle()
	c.Expect("BF.ADD k x", ":1")
	c.Expect("PEXPIRE k 200", ":1")
	leader.Crash(0)
	awaitReply(g, c, "EXISTS k", ":0")
}

func TestTheSmallestVoterLimitsMemory(t *testing.T) {
	t.Parallel()
	g := grouptest.New(t, 0)
	g.Configure = func(c *server.Config) { c.MaxMemory = 1 << 20 }
	g.Grow(1, 0)
	g.Configure = nil
	g.Grow(0, 1)
	c := g.Members[1].Dial()
	c.Expect("BF.RESERVE k 0.01 10000000", `-"OOM"...`)
	g.Members[0].Dial().Expect("CONFIG SET maxmemory 1gb", `+"OK"`)
	awaitReply(g, c, "BF.RESERVE k 0.01 10000000", `+"OK"`)
	c.Expect("CONFIG SET appendfsync everysec", `-"ERR a member of a group needs appendfsync always"`)
}
