package protocol_test

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
)

func TestGoRedis(t *testing.T) {
	config := nodetest.Config(t)
	config.Password = "secret"
	addr := nodetest.StartWith(t, config).Addr()
	for _, protocol := range []int{0, 2} { // the default is 3
		ctx := t.Context()
		client := redis.NewClient(&redis.Options{Addr: addr, Password: "secret", DB: 1 + protocol, ClientName: "app", Protocol: protocol})
		t.Cleanup(func() { _ = client.Close() })

		require.NoError(t, client.BFReserve(ctx, "b", 1e-7, 1000).Err())
		require.Equal(t, []bool{true, true, false}, client.BFMAdd(ctx, "b", "x", 2, "x").Val())
		require.Equal(t, []bool{true, false}, client.BFMExists(ctx, "b", "2", "y").Val())
		bloom, err := client.BFInfo(ctx, "b").Result()
		require.NoError(t, err)
		require.Equal(t, redis.BFInfo{Capacity: 1000, Size: bloom.Size, Filters: 1, ItemsInserted: 2, ExpansionRate: 2}, bloom)

		require.Equal(t, []bool{true, true}, client.CFInsert(ctx, "c", &redis.CFInsertOptions{Capacity: 100}, "x", "x").Val())
		require.True(t, client.CFDel(ctx, "c", "x").Val())
		cuckoo, err := client.CFInfo(ctx, "c").Result()
		require.NoError(t, err)
		require.EqualValues(t, 1, cuckoo.NumItemsInserted)

		require.ErrorIs(t, client.Watch(ctx, func(tx *redis.Tx) error {
			require.NoError(t, client.BFAdd(ctx, "b", "meanwhile").Err())
			_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Del(ctx, "b").Err() })
			return err
		}, "b"), redis.TxFailedErr)

		commands, err := client.Command(ctx).Result()
		require.NoError(t, err)
		require.True(t, commands["bf.mexists"].ReadOnly)
		require.EqualValues(t, -3, commands["bf.madd"].Arity)
		require.Equal(t, "app", client.ClientGetName(ctx).Val())
		require.NotEmpty(t, client.InfoMap(ctx).Item("Server", "redis_version"))
	}
}

// Whatever the timing of lookup, add and push, a cached "absent" must not last.
func TestRueidisCacheIsInvalidated(t *testing.T) {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{nodetest.Start(t).Addr()}})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	ctx := t.Context()
	lookUp := func(item string) rueidis.RedisResult {
		return client.DoCache(ctx, client.B().BfExists().Key("k").Item(item).Cache(), time.Hour)
	}
	require.NoError(t, client.Do(ctx, client.B().BfReserve().Key("k").ErrorRate(1e-9).Capacity(1000).Build()).Error())
	require.False(t, lookUp("0").IsCacheHit())
	require.True(t, lookUp("0").IsCacheHit())

	adder, release := client.Dedicate()
	defer release()
	for i := range 200 {
		item := fmt.Sprint(i)
		added := make(chan error)
		go func() { added <- adder.Do(ctx, adder.B().BfAdd().Key("k").Item(item).Build()).Error() }()
		require.NoError(t, lookUp(item).Error())
		require.NoError(t, <-added)
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			present, err := lookUp(item).AsBool()
			assert.NoError(t, err)
			assert.True(t, present)
		}, 10*time.Second, time.Millisecond)
	}
}

func TestRedisCLI(t *testing.T) {
	program := testserver.Program(t, "redis-cli")
	_, port, err := net.SplitHostPort(nodetest.Start(t).Addr())
	require.NoError(t, err)
	cli := func(input string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), program, append([]string{"-p", port}, args...)...)
		cmd.Stdin = strings.NewReader(input)
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	var adds strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&adds, "BF.ADD users \"user %d\"\r\n\n", i)
	}
	require.Contains(t, cli(adds.String(), "--pipe"), "errors: 0, replies: 20000")
	require.Equal(t, "1\n", cli("", "BF.EXISTS", "users", "user 19999"))
	require.Equal(t, "(true)\n", cli("", "-3", "CF.ADD", "orders", "1"))
	require.Equal(t, "PONG\n1\n", cli("ping\ncf.count orders 1\n"))
	require.ElementsMatch(t, []string{"users", "orders"}, strings.Fields(cli("", "--scan")))
	require.Contains(t, cli("", "--bigkeys"), "Sampled 2 keys")
	require.Regexp(t, `Biggest MBbloom-- found .*users`, cli("", "--memkeys"))
	require.Contains(t, cli("help bf.reserve\n"), "BF.RESERVE")
}
