package group_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/group"
	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/server/schedule"
)

const (
	initGroup = "WEIR.GROUP INIT"
	done      = `+"OK"`
)

// prepareAlike returns voters that have not started, each with all of them in its --join.
func prepareAlike(t *testing.T, voters int) *grouptest.Group {
	g := grouptest.New(t, 0)
	var names []string
	for range voters {
		names = append(names, g.Prepare(false).Name)
	}
	for _, m := range g.Members {
		m.Config.Group.Join, m.Founds = names, false
	}
	return g
}

func startAll(g *grouptest.Group) *grouptest.Group {
	for _, m := range g.Members {
		m.Start()
	}
	return g
}

func foundAlike(t *testing.T, voters int) *grouptest.Group {
	g := startAll(prepareAlike(t, voters))
	g.Members[0].Dial().Expect(initGroup, done)
	g.Settle()
	return g
}

func loseDisk(m *grouptest.Member) {
	m.Crash(0)
	m.Config.FS = crashfs.New()
}

func requireWaiting(t *testing.T, m *grouptest.Member) {
	t.Helper()
	require.Equal(t, "waiting", m.Group.Status().Role)
	c := m.Dial()
	c.Expect("BF.EXISTS k x", down)
	c.Expect("READONLY", done)
	c.Expect("BF.EXISTS k x", down)
	c.Expect("GUARD.CHECK k token x", `[ +"load" ]`)
	c.Expect("BF.ADD k x", down)
}

func TestNodesWithTheSameFlagsWaitForInit(t *testing.T) {
	t.Parallel()
	g := prepareAlike(t, 3)
	sidecar := g.Prepare(true)
	startAll(g)
	for _, m := range g.Members {
		requireWaiting(t, m)
		m.Stop()
		m.Start()
	}
	sidecar.Dial().Expect(initGroup, `-"ERR a sidecar cannot"...`)
	c := g.Members[1].Dial()
	c.Expect(initGroup, done)
	c.Expect("BF.ADD k x", ":1")
	for _, m := range g.Members {
		m.Dial().Expect(initGroup, `-"ERR "...`)
	}
	assert.Equal(t, 3, g.Settle().Group.Status().Voters)
	sidecar.Dial().Expect("BF.MEXISTS k x y", "[ :1 :0 ]")
}

func TestInitNeedsAnAnswerFromEveryNodeInJoin(t *testing.T) {
	t.Parallel()
	g := prepareAlike(t, 2)
	founder, other := g.Members[0], g.Members[1]
	founder.Config.Group.Join = append(founder.Config.Group.Join, "alias:1")
	c := founder.Start().Dial()
	g.Host("alias:1", founder.GroupAddr())
	require.ErrorContains(t, founder.InitGroup(t.Context()), other.Name+" did not")
	other.Start()
	g.Cut(other.Name, founder.Name)
	c.Expect(initGroup, done)
	founder.Stop()
	founder.Start().Dial().Expect("BF.ADD k x", ":1") // a founder may restart before anyone has joined
}

func TestInitsThatRaceFoundOneGroupAtMost(t *testing.T) {
	t.Parallel()
	for round := range 4 {
		g := prepareAlike(t, 3)
		if round%2 == 1 { // the founders know only the third node
			g.Members[0].Config.Group.Join = []string{g.Members[2].Name}
			g.Members[1].Config.Group.Join = []string{g.Members[2].Name}
		}
		startAll(g)
		var errs [2]error
		var racing sync.WaitGroup
		for i := range errs {
			racing.Go(func() { errs[i] = g.Members[i].InitGroup(t.Context()) })
		}
		racing.Wait()
		require.NotEqual(t, [2]error{}, errs)
		if errs[0] != nil && errs[1] != nil {
			g.Await("a second try", func() bool { return g.Members[0].InitGroup(t.Context()) == nil })
		}
	}
}

func TestTheFounderLosesItsDiskAndAFreshSidecarComes(t *testing.T) {
	t.Parallel()
	g := foundAlike(t, 3)
	first, items := g.Members[0], ""
	for i := range 1000 {
		items += fmt.Sprint(" item", i)
	}
	first.Dial().Expect("BF.MADD k"+items, "?")
	loseDisk(first)
	sidecar := g.Prepare(true)
	sidecar.Config.Group.Join = []string{first.Name}
	g.Isolate(first, sidecar)
	requireWaiting(t, first.Start())
	requireWaiting(t, sidecar.Start())
	require.ErrorContains(t, first.InitGroup(t.Context()), "must confirm that it has no group")

	g.Heal()
	require.Error(t, first.InitGroup(t.Context()))
	g.Settle()
	for _, m := range g.Members {
		m.Dial().Expect("BF.MEXISTS k"+items, "["+strings.Repeat(" :1", 1000)+" ]")
	}
}

func TestARestoredDirectoryNeitherSplitsItsGroupNorIsWiped(t *testing.T) {
	t.Parallel()
	g := foundAlike(t, 3)
	first := g.Members[0]
	loseDisk(first)
	fill(t, first)
	g.Isolate(first)
	requireWaiting(t, first.Start())
	g.Heal()
	require.ErrorContains(t, refusal(g, first), "filters of its own")
	first.Config = alone(first)
	first.Start().Dial().Expect("BF.EXISTS own x", ":1")
}

func TestInitIsRefusedWhereAGroupExpectsAMember(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 3, 0)
	first := g.Members[0] // it has no --join
	loseDisk(first)
	requireWaiting(t, first.Start())
	g.Await("the group calls", first.Group.IsExpected)
	require.ErrorContains(t, first.InitGroup(t.Context()), "has a member at this address")
}

func TestARecoveredDirectoryCannotFoundBesideItsOldGroup(t *testing.T) {
	t.Parallel()
	g := foundAlike(t, 3)
	m := g.Members[0]
	for _, member := range g.Members[:2] {
		member.Stop()
	}
	_, err := group.Recover(t.Context(), storage(m))
	require.NoError(t, err)
	g.Cut(g.Members[2].Name, m.Name)
	g.Await("the last voter is cut off", g.Members[2].Group.CutOff)
	require.ErrorContains(t, m.Start().InitGroup(t.Context()), g.Members[2].Name+" is in a group already")
}

func TestANewNodeJoinsNeitherOfTwoGroups(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 0)
	other := g.Prepare(false)
	other.Config.Group.Join, other.Founds = nil, true
	other.Start()
	g.Await("both are current", func() bool { return g.Members[0].Group.Confirm() == nil && other.Group.Confirm() == nil })
	requireWaiting(t, g.Prepare(true).Start())
	other.Stop()
	g.Settle()
}

func TestACopyOfTheFounderFromWhenItWasAloneStops(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 0)
	first := g.Members[0]
	first.Stop()
	older := first.Config.FS.(*crashfs.FS).CrashClone(vfs.CrashCloneCfg{})
	first.Start()
	g.Grow(2, 0)
	first.Dial().Expect("BF.ADD k x", ":1")
	first.Stop()
	g.Settle()

	for _, other := range g.Members[1:] { // if it heard a leader before electing itself, it would merely catch up
		g.Cut(other.Name, first.Name)
	}
	first.Config.FS, first.Config.Group.Join = older.CrashClone(vfs.CrashCloneCfg{}), []string{g.Members[1].Name}
	require.ErrorContains(t, first.TryStart(), "an older copy")
	first.Config.FS, first.Config.Group.Join = older, nil
	g.Isolate(first)
	first.Start()
	g.Await("it elects itself", func() bool { return first.Group.Status().Role == "leader" })
	g.Heal()
	require.ErrorContains(t, refusal(g, first), "an older copy")
}

func TestAWaitingNodeWithDeclarationsServesAndThenDeclares(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "weir.toml")
	require.NoError(t, os.WriteFile(path, []byte("[[filter]]\nkey = 'k'\nexec = 'false'\n"), 0o600))
	filters, err := schedule.Load(path, schedule.FollowFlags{})
	require.NoError(t, err)
	m := prepareAlike(t, 1).Members[0]
	m.Config.Filters = filters
	requireWaiting(t, m.Start())
	c := m.Dial()
	c.Expect(initGroup, done)
	c.Expect("BF.EXISTS k x", ":1")
	c.Expect("BF.EXISTS other x", ":0")
}

func awaitReady(g *grouptest.Group, m *grouptest.Member) {
	g.Await(m.Name+" is ready", func() bool { return m.Server.Group.Status().Ready })
}

func TestAReadyVoterLetsTheNextOneGo(t *testing.T) {
	t.Parallel()
	g := foundAlike(t, 3)
	for _, m := range g.Members {
		awaitReady(g, m)
	}
	g.Members[0].Dial().Expect("BF.ADD k x", ":1")
	for _, withEmptyDisk := range []bool{false, true} {
		for _, m := range g.Members {
			m.Crash(0)
			if withEmptyDisk {
				loseDisk(m)
			}
			awaitReady(g, m.Start())
			require.Equal(t, 3, m.Group.Status().Voters)
		}
	}
	g.Members[0].Dial().Expect("BF.EXISTS k x", ":1")

	g.Members[2].Crash(0)
	g.Members[1].Stop()
	g.Members[1].Start()
	awaitReady(g, g.Members[0])
	awaitReady(g, g.Members[1])
}

func TestAVoterAtANewAddressIsNotReadyWhileTheDeadOneCounts(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 3, 0)
	dead := g.Members[2]
	dead.Crash(0)
	g.Grow(1, 0)
	m := g.Members[3]
	expectNotReady := func() {
		since := m.Group.Ticks()
		g.Await("it has had time to look", func() bool { return m.Group.Ticks() > since+60 && m.Group.Status().Current })
		require.False(t, m.Group.Status().Ready)
	}
	expectNotReady()
	m.Stop()
	m.Start()
	expectNotReady()
	m.Dial().Expect("WEIR.GROUP REMOVE "+dead.Name, done)
	awaitReady(g, m)
}
