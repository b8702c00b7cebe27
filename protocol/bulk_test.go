package protocol_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
)

func bulkClient(t *testing.T) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: nodetest.Start(t).Addr(), ReadTimeout: time.Minute})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestBulkAnswersAsOrdinaryCommandsDo(t *testing.T) {
	client, ctx := bulkClient(t), t.Context()
	var items []string
	for i := range 3001 {
		items = append(items, fmt.Sprint(i, strings.Repeat("x", i*i%90)))
	}
	for _, family := range []string{"BF", "CF"} {
		require.NoError(t, client.Do(ctx, family+".BULKADD", family, 1500, "\n", strings.Join(items[700:2200], "\n")).Err())
		var want strings.Builder
		for _, found := range client.BFMExists(ctx, family, items).Val() {
			want.WriteString(map[bool]string{true: "1", false: "0"}[found])
		}
		require.NotContains(t, want.String()[700:2200], "0")
		for _, separator := range []string{",", "\r\n", "::"} {
			answers, err := client.Do(ctx, family+".BULKEXISTS", family, len(items), separator, strings.Join(items, separator)).Text()
			require.NoError(t, err)
			require.Equal(t, want.String(), answers)
		}
	}
}

func TestFullCuckooFilterNamesWhatItRefusedInBulk(t *testing.T) {
	client, ctx := bulkClient(t), t.Context()
	require.NoError(t, client.Do(ctx, "CF.RESERVE", "k", 100, "EXPANSION", 0).Err())
	var items strings.Builder
	for i := range 500 {
		fmt.Fprintf(&items, "%04d", i)
	}
	err := client.Do(ctx, "CF.BULKADD", "k", 500, "", items.String()).Err()
	require.ErrorContains(t, err, "Filter is full")
	words := strings.Fields(err.Error())
	stored := strings.ReplaceAll(words[len(words)-1], "-", "0")
	require.Equal(t, stored, client.Do(ctx, "CF.BULKEXISTS", "k", 500, "", items.String()).Val())
}

func TestTransactionPaysForItsJoinedItems(t *testing.T) {
	client, ctx := bulkClient(t), t.Context()
	queued, err := client.TxPipelined(ctx, func(p redis.Pipeliner) error {
		for range 3 {
			p.Do(ctx, "BF.BULKADD", "k", 4<<20, "", strings.Repeat("x", 4<<20))
		}
		return nil
	})
	require.Len(t, queued, 3)
	require.Error(t, err)
	require.Zero(t, client.Exists(ctx, "k").Val())
}

func TestCachedBulkLookupIsInvalidated(t *testing.T) {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{nodetest.Start(t).Addr()}})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	ctx := t.Context()
	lookUp := func() rueidis.RedisResult {
		asked := client.B().Arbitrary("BF.BULKEXISTS").Keys("k").Args("2", ",", "a,b").Build()
		return client.DoCache(ctx, rueidis.Cacheable(asked), time.Hour)
	}
	require.NoError(t, client.Do(ctx, client.B().BfReserve().Key("k").ErrorRate(1e-9).Capacity(1000).Build()).Error())
	require.False(t, lookUp().IsCacheHit())
	require.True(t, lookUp().IsCacheHit())
	require.NoError(t, client.Do(ctx, client.B().Arbitrary("BF.BULKADD").Keys("k").Args("1", ",", "b").Build()).Error())
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		answers, _ := lookUp().ToString()
		assert.Equal(t, "01", answers)
	}, 10*time.Second, time.Millisecond)
}
