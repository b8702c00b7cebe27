package group_test

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/dumpfixture"
	"github.com/weir/weir/internal/testing/grouptest"
)

func TestRestoreThroughASidecarReachesEveryNode(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 1)
	voter, sidecar := g.Members[0].Dial(), redis.NewClient(&redis.Options{Addr: g.Members[1].Addr()})
	defer sidecar.Close()
	compressed := dumpfixture.LoadPayloads(t, "../filter/dump/testdata/payloads.json")[1].Payload
	require.NoError(t, sidecar.Restore(t.Context(), "imported", 0, string(compressed)).Err())
	voter.Expect("BF.MEXISTS imported item:0 probe:0", "[ :1 :0 ]")

	voter.Expect("BF.INSERT large CAPACITY 4000000 ITEMS a", "[ :1 ]") // its payload goes through the log in parts
	payload, err := sidecar.Dump(t.Context(), "large").Result()
	require.NoError(t, err)
	require.NoError(t, sidecar.Restore(t.Context(), "copy", 0, payload).Err())
	voter.Expect("BF.MEXISTS copy a b", "[ :1 :0 ]")
	requireIdentical(t, g)
}
