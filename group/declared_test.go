package group_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/server/schedule"
)

func TestADeclarationHoldsOnMembersWithAnotherFileOrNone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	log, path := filepath.Join(dir, "runs"), filepath.Join(dir, "weir.toml")
	file := func(id string) []schedule.Filter {
		text := fmt.Sprintf("[[filter]]\nkey = 'ids'\nsettle = '0s'\nexec = 'echo %s | tee -a %s'\n", id, log)
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		filters, err := schedule.Load(path, schedule.FollowFlags{})
		require.NoError(t, err)
		return filters
	}
	runs := func() string {
		text, _ := os.ReadFile(log)
		return strings.Join(strings.Fields(string(text)), " ")
	}
	g := grouptest.Start(t, 1, 2)
	plain, first, second := g.Members[0], g.Members[1], g.Members[2]
	restart := func(m *grouptest.Member, filters []schedule.Filter) {
		m.Stop()
		m.Config.Filters = filters
		m.Start()
		g.Settle()
	}
	g.Await("the group's level", func() bool { return plain.Keyspace.Level() >= filter.SecondLevel })
	c := plain.Dial()
	restart(first, file("old"))
	restart(second, file("old"))
	awaitReply(g, c, "BF.MEXISTS ids old new", "[ :1 :0 ]")

	c.Expect("BF.REBUILD ids RUN", `+"OK"`)
	g.Await("the rebuild", func() bool { return runs() == "old old" && len(plain.Keyspace.Claims()) == 0 })

	restart(first, file("new"))
	c.Expect("BF.EXISTS ids new", ":1")
	awaitReply(g, c, "BF.MEXISTS ids old new", "[ :0 :1 ]")
	restart(second, file("old"))
	g.Await("the report", func() bool { return strings.Contains(second.Dial().Do("WEIR.STATUS", "0"), "sources-differ") })
	c.Expect("FLUSHALL", `+"OK"`)
	c.Expect("BF.EXISTS ids new", ":1")
	awaitReply(g, c, "BF.MEXISTS ids old new", "[ :0 :1 ]")
	require.Equal(t, "old old new new", runs())
	requireIdentical(t, g)

	restart(second, nil)
	first.Stop()
	c.Expect("DEL ids", ":1")
	c.Expect("BF.EXISTS ids never", ":1") // its one declaring member is only down
	c.Expect("WEIR.GROUP REMOVE "+first.Name, `+"OK"`)
	awaitReply(g, c, "BF.REBUILD ids RUN", `-"ERR `+filter.ErrUndeclared.Error()+`"`)
}
