package group_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/server"
	"github.com/weir/weir/server/schedule"
)

func requireIdentical(t *testing.T, g *grouptest.Group) {
	g.Settle()
	for _, m := range g.Members[1:] {
		require.Equal(t, grouptest.Digest(g.Members[0].Keyspace), grouptest.Digest(m.Keyspace), m.Name)
	}
}

func TestARebuildThroughASidecarSwapsOnEveryNode(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"BF", "CF"} {
		g := grouptest.Start(t, 2, 1)
		voter, sidecar := g.Members[1].Dial(), g.Members[2].Dial()
		voter.Expect(kind+".ADD k dropped", ":1")
		sidecar.Expect(kind+".REBUILD k BEGIN job CAPACITY 3000000", `+"OK"`)
		voter.Expect(kind+".ADD k meanwhile", ":1")
		sidecar.Expect(kind+".REBUILD k ADD job 0 a b c", ":3")

		voter.Expect(kind+".REBUILD k BEGIN rival", `-"ERR cannot begin a rebuild now: another member"...`)
		voter.Expect(kind+".REBUILD k COMMIT job 3", `-"ERR job \"job\" runs on member"...`)
		assert.Contains(t, voter.Do(kind+".REBUILD", "k", "STATUS"), `$"elsewhere" $"job" $"job"`)

		sidecar.Expect(kind+".REBUILD k COMMIT job 3", `+"OK"`)
		voter.Expect(kind+".MEXISTS k a c meanwhile dropped", "[ :1 :1 :1 :0 ]")
		voter.Expect("GUARD.CHECK k token dropped", `[ +"absent" ]`)
		voter.Expect(kind+".REBUILD k COMMIT job 3", `+"OK"`)
		requireIdentical(t, g)
	}
}

// The steps are a job's, by hand, so that others can come between them.
func TestANodeMayCrashOrJoinWhileANewFilterIsOnItsWay(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 1)
	builder, c := g.Members[0].Keyspace, g.Members[0].Dial()
	c.Expect("BF.ADD k old", ":1")
	c.Expect("BF.REBUILD k BEGIN job", `+"OK"`)
	c.Expect("BF.MADD k first second", "[ :1 :1 ]")
	rebuild := builder.Claims()[0].Rebuild
	staged, err := builder.Stage(filter.Settings{Kind: filter.Bloom, Capacity: 1000, ErrorRate: 1e-6, Expansion: 2})
	require.NoError(t, err)
	defer staged.Close()
	for _, m := range []filter.Mutation{
		&filter.BeginSuccessor{Rebuild: rebuild, Header: staged.Filter().DumpHeader()},
		&filter.FillSuccessor{Rebuild: rebuild, Offset: 64, Bytes: []byte("some bits")},
		&filter.CarryJournal{Rebuild: rebuild, Count: 1},
		&filter.Copy{Transfer: filter.Transfer{From: rebuild.Key, To: filter.Key{Name: "copy"}}},
		&filter.Install{Rebuild: rebuild, Carried: 1},
	} {
		_, err := builder.Do(m)
		require.NoError(t, err)
		g.Settle()
		require.NoError(t, g.Members[1].Store.Save())
		g.Members[1].Crash(0)
		g.Members[1].Start()
		g.Grow(0, 1)
	}
	staged.Close()
	requireIdentical(t, g)
	g.Members[3].Dial().Expect("BF.MEXISTS k first second old", "[ :1 :1 :0 ]")
}

func TestARebuildEndsWithItsMember(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 1)
	voter, sidecar := g.Members[0], g.Members[1]
	for _, end := range []func(){
		func() { voter.Dial().Expect("BF.REBUILD k ABORT job", `+"OK"`) },
		func() { sidecar.Crash(0); sidecar.Start() },
		func() { voter.Dial().Expect("WEIR.GROUP REMOVE "+sidecar.Name, `+"OK"`) },
	} {
		g.Settle()
		sidecar.Dial().Expect("BF.REBUILD k BEGIN job", `+"OK"`)
		require.NoError(t, voter.Group.Confirm()) // the sidecar may apply an entry first
		require.Len(t, voter.Keyspace.Claims(), 1)
		end()
		g.Await("the claim ends", func() bool { return len(voter.Keyspace.Claims()) == 0 })
	}
}

// declare starts five nodes that all have the filter "ids" in their configuration, and counts the runs of its source.
func declare(t *testing.T, command string) (_ *grouptest.Group, runs func() int) {
	dir := t.TempDir()
	log, path := filepath.Join(dir, "runs"), filepath.Join(dir, "weir.toml")
	text := fmt.Sprintf("[[filter]]\nkey = 'ids'\nevery = '24h'\nsource-is-current = true\nexec = 'echo run >> %s; %s'\n", log, command)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	g := grouptest.New(t, 0)
	g.Configure = func(c *server.Config) {
		var err error
		c.Filters, err = schedule.Load(path, schedule.FollowFlags{})
		require.NoError(t, err)
	}
	g.Grow(3, 2)
	return g, func() int {
		text, _ := os.ReadFile(log)
		return strings.Count(string(text), "run")
	}
}

func TestADeclaredFilterIsBuiltOnceForTheGroup(t *testing.T) {
	t.Parallel()
	g, runs := declare(t, "seq 100")
	c := g.Members[4].Dial()
	for built := 1; built <= 3; built++ {
		awaitReply(g, c, "BF.MEXISTS ids 100 101", "[ :1 :0 ]")
		require.Equal(t, built, runs())
		c.Expect("DEL ids", ":1") // which makes it due on every node
	}
}

func TestTheGroupBacksOffFromASourceThatFails(t *testing.T) {
	t.Parallel()
	g, runs := declare(t, "exit 1")
	g.Await("the first attempt", func() bool { return runs() > 0 })
	first := g.Members[0]
	since, before := first.Group.Ticks(), runs()
	g.Await("every node has looked twice", func() bool { return first.Group.Ticks() > since+100 })
	assert.LessOrEqual(t, runs(), before+2)
}
