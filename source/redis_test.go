package source_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/sourcetest"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/source"
)

func TestRedis(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	do := func(args ...any) { require.NoError(t, client.Do(t.Context(), args...).Err()) }
	const members = 12_000 // several batches
	fillSet := []any{"SADD", "ids"}
	for i := range members {
		fillSet = append(fillSet, fmt.Sprint("id:", i))
	}
	do(fillSet...)
	do("MSET", "order:1", "", "order:\x00\xff ", "", "u[1]:1", "", "u1:2", "")

	sourcetest.AssertItems(t, source.Spec{From: server.URL, Match: "order:*"}, "order:1", "order:\x00\xff ")
	sourcetest.AssertItems(t, source.Spec{From: server.URL, Match: "order:?", StripPrefix: "order:"}, "1")
	sourcetest.AssertItems(t, source.Spec{From: server.URL, StripPrefix: "u[1]:"}, "1")
	sourcetest.AssertItems(t, source.Spec{From: server.URL, Set: "ids", Match: "id:7", StripPrefix: "id:"}, "7")
	sourcetest.AssertRefused(t, source.Spec{From: server.URL, Match: "u1*", StripPrefix: "order:"}, `"u1:2" does not start with "order:"`)
	sourcetest.AssertRefused(t, source.Spec{From: server.URL, Set: "order:1"}, "WRONGTYPE")

	set := source.Spec{From: server.URL, Set: "ids"}
	items, _, err := sourcetest.ReadAll(t, set)
	require.NoError(t, err)
	assert.Len(t, items, members)
	sourcetest.AssertStops(t, set)

	readWhile := func(args ...any) error {
		_, err := sourcetest.New(t, set).Read(t.Context(), func([][]byte) error { do(args...); return nil }, nil)
		return err
	}
	assert.Error(t, readWhile("CLIENT", "KILL", "TYPE", "normal"), "a lost connection is not resumed")
	assert.ErrorContains(t, readWhile("DEL", "ids"), "disappeared")

	do("ACL", "SETUSER", "narrow", "on", ">secret", "~*", "+scan")
	sourcetest.AssertItems(t, source.Spec{From: "redis://narrow:secret@" + server.Addr, StripPrefix: "u[1]:"}, "1")
}

func TestRedisReplica(t *testing.T) {
	t.Parallel()
	primary := testserver.Redis(t, "--repl-diskless-sync-delay", "0")
	replica := testserver.Redis(t, "--replicaof", "127.0.0.1", primary.Port())
	writer, reader := redis.NewClient(&redis.Options{Addr: primary.Addr}), redis.NewClient(&redis.Options{Addr: replica.Addr})
	defer writer.Close()
	defer reader.Close()
	await := func(field string) {
		require.Eventually(t, func() bool { return strings.Contains(reader.Info(t.Context()).Val(), field) }, time.Minute, 10*time.Millisecond)
	}
	require.NoError(t, writer.Set(t.Context(), "1", "", 0).Err())
	await("db0:keys=1")
	await("master_link_status:up")
	sourcetest.AssertNeedsCurrent(t, source.Spec{From: replica.URL}, "not a primary")

	primary.Kill()
	await("master_link_status:down")
	sourcetest.AssertRefused(t, source.Spec{From: replica.URL, IsCurrent: true}, "link to its primary is down")
}

func TestRedisClusterIsRefused(t *testing.T) {
	t.Parallel()
	busPort, err := launch.FreePort()
	require.NoError(t, err)
	server := testserver.Redis(t, "--cluster-enabled", "yes", "--cluster-port", busPort)
	sourcetest.AssertRefused(t, source.Spec{From: server.URL, IsCurrent: true}, "one node of a cluster")
}
