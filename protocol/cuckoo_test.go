package protocol_test

import (
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
)

func TestADefaultCuckooFilterLosesNothingToOtherDeletes(t *testing.T) {
	ctx, client := t.Context(), redis.NewClient(&redis.Options{Addr: nodetest.Start(t).Addr(), ReadTimeout: -1})
	t.Cleanup(func() { _ = client.Close() })
	ids := make([]any, 150_000)
	for i := range ids {
		ids[i] = fmt.Sprint("id:", i)
	}
	require.NoError(t, client.CFInsertNX(ctx, "k", nil, ids[:50_000]...).Err())

	// Half of the items are deleted, and so are 100,000 that were never added.
	deletes := client.Pipeline()
	for _, id := range ids[25_000:] {
		deletes.CFDel(ctx, "k", id)
	}
	_, err := deletes.Exec(ctx)
	require.NoError(t, err)

	found, err := client.CFMExists(ctx, "k", ids[:25_000]...).Result()
	require.NoError(t, err)
	require.NotContains(t, found, false)
}

func TestCuckooErrorRatesChooseTheMemory(t *testing.T) {
	const bits32, bits14 = ":425000..427000", ":185000..187000"
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	c.Expect("CONFIG GET cf-error-rate", `[ $"cf-error-rate" $"0" ]`)
	c.Expect("CF.RESERVE default 100000", `+"OK"`)
	c.Expect("MEMORY USAGE default", bits32)
	c.Expect("CF.RESERVE asked 100000 ERROR 0.001", `+"OK"`)
	c.Expect("MEMORY USAGE asked", bits14)

	c.Expect("CONFIG SET cf-error-rate 0.001", `+"OK"`)
	c.Expect("CF.INSERT set CAPACITY 100000 ITEMS a", `[ :1 ]`)
	c.Expect("MEMORY USAGE set", bits14)
	c.Expect("CF.RESERVE exact 100000 ERROR 2e-9", `+"OK"`)
	c.Expect("MEMORY USAGE exact", bits32)

	// A rate that no fingerprint reaches would make every new filter fail.
	require.Contains(t, c.Do("CONFIG", "SET", "cf-error-rate", "1e-12"), "too low")
	require.Contains(t, c.Do("CONFIG", "SET", "cf-error-rate", "1e-8", "cf-bucket-size", "255"), "too low")
	require.Contains(t, c.Do("CONFIG", "SET", "cf-error-rate", "1"), "must be in the range")
	c.Expect("CONFIG GET cf-error-rate", `[ $"cf-error-rate" $"0.001" ]`)

	c.Expect("CONFIG SET cf-error-rate 0", `+"OK"`)
	c.Expect("CF.RESERVE again 100000", `+"OK"`)
	c.Expect("MEMORY USAGE again", bits32)
}
