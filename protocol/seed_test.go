package protocol_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
)

func TestASeedDecidesTheFalsePositives(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: nodetest.Start(t).Addr()})
	defer client.Close()
	items := make([]any, 1000)
	for i := range items {
		items[i] = strconv.Itoa(i)
	}
	answers := func(key, seed string) []bool {
		require.NoError(t, client.Do(t.Context(), "BF.INSERT", key, "ERROR", 0.2, "SEED", strings.Repeat(seed, 32)).Err())
		require.NoError(t, client.BFMAdd(t.Context(), key, items[:100]...).Err())
		return client.BFMExists(t.Context(), key, items...).Val()
	}
	first := answers("first", "a")
	require.Equal(t, first, answers("same", "a"))
	require.NotEqual(t, first, answers("other", "b"))
}
