package group_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/internal/testing/grouptest"
)

func TestAnAuditOnASidecarEndsTheTrustEverywhere(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 1)
	voter, sidecar := g.Members[0].Dial(), g.Members[1].Dial()
	voter.Expect("BF.ADD k known", ":1")
	voter.Expect("GUARD.TRUST k", `+"OK"`)
	voter.Expect("GUARD.CONFIG k AUDIT 1", `+"OK"`)
	sidecar.Expect("BF.EXISTS k stranger", ":0") // it catches up to say so, or its loads would be an untrusted filter's

	sidecar.Expect("GUARD.CHECK k token created unannounced", `[ +"load" +"load" ]`)
	voter.Expect("BF.ADD k created", ":1")
	sidecar.Expect("GUARD.DONE k token FOUND created unannounced", ":2")
	g.Members[1].Server.Drain()

	assert.Contains(t, sidecar.Do("GUARD.INFO", "k"), `$"missed" :1`)
	voter.Expect("BF.EXISTS k unannounced", ":1")
	assert.Contains(t, voter.Do("GUARD.INFO", "k"), `$"trusted" :0`)
}
