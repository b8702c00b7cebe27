package server_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
	"github.com/weir/weir/server/schedule"
	"github.com/weir/weir/source"
)

func TestAuditRebuildsADeclaredFilter(t *testing.T) {
	t.Parallel()
	table := filepath.Join(t.TempDir(), "table")
	require.NoError(t, os.WriteFile(table, []byte("a\n"), 0o600))
	from, err := source.New(source.Spec{Exec: "cat " + table, Settle: source.Exactly(0)})
	require.NoError(t, err)
	config := nodetest.Config(t)
	config.Filters = []schedule.Filter{{Key: filter.Key{Name: "k"}, Kind: filter.Bloom, Source: from}}
	c := transcript.Dial(t, nodetest.StartWith(t, config).Addr())
	awaitRebuild := func(items string) {
		require.Eventually(t, func() bool {
			return strings.Contains(c.Do("BF.REBUILD", "k", "STATUS"), `$"last-items" :`+items)
		}, time.Minute, 5*time.Millisecond)
	}
	awaitRebuild("1")

	require.NoError(t, os.WriteFile(table, []byte("a\nasked\nunasked\n"), 0o600))
	c.Expect("GUARD.CONFIG k AUDIT 2", `+"OK"`)
	c.Expect("GUARD.CHECK k t unasked asked", `[ +"absent" +"load" ]`)
	c.Expect("GUARD.DONE k t FOUND asked", ":1")
	awaitRebuild("3")
	c.Expect("BF.MEXISTS k asked unasked never", "[ :1 :1 :0 ]")
	assert.Regexp(t, `"trusted" :1 .*"missed" :1`, c.Do("GUARD.INFO", "k"))
}
