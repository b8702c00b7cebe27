package group_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/server"
)

const nextLevel = filter.NewestLevel + 1

func asOld(c *server.Config) { c.Version, c.Group.Level = "old", filter.NewestLevel }

func asNew(c *server.Config) { c.Version, c.Group.Level = "new", nextLevel }

func TestTheLevelRisesWithTheLastUpgradeAndThenKeepsOlderNodesOut(t *testing.T) {
	t.Parallel()
	g := grouptest.New(t, 0)
	g.Configure = asOld
	g.Grow(1, 1)
	voter, sidecar := g.Members[0], g.Members[1]
	restart := func(m *grouptest.Member, as func(*server.Config)) {
		m.Stop()
		as(&m.Config)
		m.Start()
		g.Settle()
	}
	restart(voter, asNew)
	members := voter.Group.Members(t.Context())
	require.Equal(t, []string{"new", "old"}, []string{members[0].Version, members[1].Version})
	require.ErrorIs(t, voter.Keyspace.Commit(&filter.Entry{Rules: nextLevel}, nil), filter.ErrLevel)

	restart(sidecar, asNew)
	g.Await("the level rises", func() bool { return voter.Keyspace.Level() == nextLevel && sidecar.Keyspace.Level() == nextLevel })
	const bothVersions = `upgraded to weir new \(level \d+\), and this node runs weir old`
	require.Regexp(t, bothVersions, refusal(g, g.Prepare(true)).Error())

	sidecar.Crash(0)
	asOld(&sidecar.Config)
	require.Regexp(t, bothVersions, refusal(g, sidecar).Error())
	voter.Crash(0)
	require.Equal(t, nextLevel, voter.Start().Keyspace.Level())
}

func TestANewGroupStartsAtItsFoundersLevel(t *testing.T) {
	t.Parallel()
	g := grouptest.New(t, 0)
	g.Configure = asNew
	require.Equal(t, nextLevel, g.Prepare(false).Start().Keyspace.Level())
	g.Grow(0, 1)
	require.Equal(t, nextLevel, g.Members[1].Keyspace.Level())
}
