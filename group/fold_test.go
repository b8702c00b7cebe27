package group_test

import (
	"testing"

	"github.com/weir/weir/internal/testing/grouptest"
)

func TestARebuildTurnsFoldingOnForEveryNode(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 1)
	voter, sidecar := g.Members[0].Dial(), g.Members[1].Dial()
	sidecar.Expect("CF.REBUILD k BEGIN job", `+"OK"`)
	voter.Expect("CF.ADD k Before", ":1")
	sidecar.Expect("CF.REBUILD k FOLD job", `+"OK"`)
	voter.Expect("CF.ADD k After", ":1")
	sidecar.Expect("CF.REBUILD k ADD job 0 Source", ":1")
	sidecar.Expect("CF.REBUILD k COMMIT job 1", `+"OK"`)
	g.Settle() // until it has the new filter, the voter may say "maybe" of anything
	voter.Expect("CF.MEXISTS k Before AFTER source other", "[ :1 :1 :1 :0 ]")
	requireIdentical(t, g)
}
