package group_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/server"
)

func TestAWindowKeepsTimeThroughAFailoverToAnotherClock(t *testing.T) {
	for _, gap := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
		t.Run(gap.String(), func(t *testing.T) {
			t.Parallel()
			g, clock := grouptest.New(t, 0), new(nodetest.Clock)
			g.Configure = func(c *server.Config) {
				offset := gap * time.Duration(len(g.Members))
				c.Clock = func() time.Time { return clock.Now().Add(offset) }
				c.Group.Clock = c.Clock
			}
			g.Grow(3, 1)
			c, sidecar := g.Members[3].Dial(), g.Members[3]
			c.Expect("BF.RESERVE k 0.000001 100 WINDOW 3600", `+"OK"`)
			c.Expect("BF.ADD k early", ":1")
			first := g.Settle()
			clock.Skip(t, 30*time.Minute)
			first.Crash(0)
			g.Settle()
			c.Expect("BF.ADD k late", ":1")
			pass := func(span time.Duration, found string) {
				clock.Skip(t, span, g.Settle().Node)
				g.Settle()
				c.Expect("BF.MEXISTS k early late", found)
			}
			pass(29*time.Minute, "[ :1 :1 ]")
			first.Start()
			g.Await("it has logged its entry to learn the time", func() bool { return !first.Keyspace.LacksSteadyTime() })
			pass(16*time.Minute, "[ :0 :1 ]")
			require.Equal(t, grouptest.Digest(sidecar.Keyspace), grouptest.Digest(first.Keyspace))
			pass(30*time.Minute, "[ :0 :0 ]")
		})
	}
}

func TestARestartedMemberLearnsTheTimeBeforeItLeads(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 3, 0)
	first := g.Settle()
	first.Dial().Expect("BF.INSERT k WINDOW 3600 ERROR 0.000001 ITEMS x", "[ :1 ]")
	require.NoError(t, first.Keyspace.ExpireDue()) // the window's first stamp, after which the log is quiet
	g.Settle()
	tomorrow := func() time.Time { return time.Now().Add(24 * time.Hour) }
	for _, m := range g.Members {
		if m != first {
			m.Stop()
			m.Config.Clock, m.Config.Group.Clock = tomorrow, tomorrow
			m.Start()
			g.Await(m.Name+" knows the time", func() bool { return !m.Keyspace.LacksSteadyTime() })
		}
	}
	first.Crash(0)
	c := g.Settle().Dial()
	c.Expect("BF.ADD k y", ":1")
	c.Expect("BF.EXISTS k x", ":1")
}

func TestAGroupWithAReleasedMemberTakesNoWindow(t *testing.T) {
	t.Parallel()
	g := grouptest.New(t, 0)
	g.Configure = func(c *server.Config) { c.Group.Level = filter.ReleasedLevel }
	g.Grow(1, 0)
	c := g.Members[0].Dial()
	require.Contains(t, c.Do("BF.INSERT", "k", "WINDOW", "60", "ITEMS", "a"), "upgrade every member first")
	c.Expect("EXISTS k", ":0")
}
