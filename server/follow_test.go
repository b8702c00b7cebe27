package server_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/guard"
	"github.com/weir/weir/internal/testing/followtest"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
	"github.com/weir/weir/local"
	"github.com/weir/weir/server/schedule"
)

const orders = "orders.id"

func following(t *testing.T, d followtest.Database, maxLag time.Duration, columns ...string) []schedule.Filter {
	filters, err := schedule.Load("", schedule.FollowFlags{From: d.URL, Columns: columns, MaxLag: maxLag})
	require.NoError(t, err)
	return filters
}

func startFollowing(t *testing.T, d followtest.Database, columns ...string) (nodetest.Node, *transcript.Client) {
	config := nodetest.Config(t)
	config.Filters, config.MetricsAddr, config.UnixSocket = following(t, d, 0, columns...), "127.0.0.1:0", nodetest.SocketPath(t)
	node := nodetest.StartWith(t, config)
	c := transcript.Dial(t, node.Addr())
	for _, column := range columns {
		followtest.AwaitAbsent(t, c, column)
	}
	return node, c
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, 2*time.Minute, 5*time.Millisecond, what)
}

func awaitIn(t *testing.T, c *transcript.Client, command, part string) {
	t.Helper()
	eventually(t, command+" shows "+part, func() bool { return strings.Contains(c.Do(strings.Fields(command)...), part) })
}

// commitAndLookUp inserts each id from first to last, and at once looks it up on each client.
func commitAndLookUp(d followtest.Database, first, last int, clients ...*transcript.Client) {
	for id := first; id <= last; id++ {
		d.Run(fmt.Sprintf("INSERT INTO orders VALUES (%d)", id))
		for _, c := range clients {
			c.Expect(fmt.Sprintf("BF.EXISTS %s %d", orders, id), ":1")
		}
	}
}

func insertRange(d followtest.Database, first, last int) {
	var rows []string
	for id := first; id <= last; id++ {
		rows = append(rows, fmt.Sprintf("(%d)", id))
	}
	d.Run("INSERT INTO orders VALUES " + strings.Join(rows, ","))
}

func metricsOf(t *testing.T, node nodetest.Node) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+node.MetricsAddr()+"/metrics", nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(text)
}

func TestFollowingATable(t *testing.T) {
	t.Parallel()
	followtest.Each(t, func(t *testing.T, d followtest.Database) {
		d.Run("INSERT INTO orders VALUES (1)", "INSERT INTO users VALUES ('User7')")
		node, c := startFollowing(t, d, orders, "users.name")
		c.Expect("BF.EXISTS orders.id 1", ":1")
		commitAndLookUp(d, 2, 100, c)

		d.Run("INSERT INTO users VALUES ('Alice')", "UPDATE orders SET id = 1000000 WHERE id = 2")
		c.Expect("BF.MEXISTS users.name user7 ALICE", "[ :1 :1 ]")
		c.Expect("BF.EXISTS orders.id 1000000", ":1")
		assert.Contains(t, c.Do("BF.REBUILD", orders, "BEGIN", "mine"), filter.ErrFollowed.Error())

		c.Expect("FLUSHALL", `+"OK"`)
		commitAndLookUp(d, 101, 110, c)
		followtest.AwaitAbsent(t, c, orders)
		c.Expect("BF.MEXISTS orders.id 1 110", "[ :1 :1 ]")

		d.Server.Kill()
		c.Expect("BF.MEXISTS orders.id -1 -2", "[ :1 :1 ]")
		awaitIn(t, c, "WEIR.STATUS 0 FLAGGED", "stream-lost")
		assert.NotContains(t, c.Do("WEIR.STATUS", "0"), followtest.Password)
		eventually(t, "the metric", func() bool {
			return strings.Contains(metricsOf(t, node), `weir_follow_in_doubt{db="0",filter="orders.id",reason="stream-lost"} 1`)
		})
		require.NoError(t, d.Server.Restart())
		eventually(t, "the owner's connection", func() bool { return d.PingContext(t.Context()) == nil })
		d.Run("TRUNCATE users")
		commitAndLookUp(d, 111, 120, c)
		followtest.AwaitAbsent(t, c, "users.name")
		followtest.AwaitAbsent(t, c, orders)
		c.Expect("BF.MEXISTS orders.id 111 120", "[ :1 :1 ]")

		require.NoError(t, node.Declare(nil))
		commitAndLookUp(d, 121, 122, c) // nobody follows the table now, so the filter must not say "absent"
	})
}

func TestAFollowedFilterRefitsItself(t *testing.T) {
	t.Parallel()
	d := followtest.Postgres(t)
	node, c := startFollowing(t, d, orders)
	awaitFit := func(items uint64) {
		eventually(t, fmt.Sprint("a filter built for ", items), func() (fits bool) {
			node.Keyspace.Read(func(v filter.View) {
				rebuilt, _ := v.At(filter.Key{Name: orders}).Rebuilt()
				fits = rebuilt.Items == items
				assert.Zero(t, rebuilt.Missed)
			})
			return fits
		})
	}
	insertRange(d, 1, 20000)
	awaitFit(20000)
	d.Run("DELETE FROM orders WHERE id > 2000")
	d.SetMaxIdleConns(0) // a session reports its statistics as it ends
	awaitFit(2000)
	c.Expect("BF.MEXISTS orders.id 1 2000", "[ :1 :1 ]")
}

func TestFollowingThroughTheLibraries(t *testing.T) {
	t.Parallel()
	d := followtest.Postgres(t)
	node, c := startFollowing(t, d, orders)

	t.Run("local", func(t *testing.T) {
		f, err := local.Open(t.Context(), "unix://"+node.Server.Facts["unixsocket"], orders)
		require.NoError(t, err)
		defer f.Close()
		for id := 1; id <= 50; id++ {
			d.Run(fmt.Sprintf("INSERT INTO orders VALUES (%d)", id))
			assert.False(t, f.Rejects(strconv.AppendInt(nil, int64(id), 10)))
			found, err := f.Contains(t.Context(), strconv.AppendInt(nil, int64(id), 10))
			require.NoError(t, err)
			require.True(t, found)
		}

		require.NoError(t, node.Declare(following(t, d, time.Minute, orders)))
		eventually(t, "with max-lag, the memory says absent", func() bool {
			_, err := f.Contains(t.Context(), []byte("-1"))
			return err == nil && (f.Rejects([]byte("-1")) || f.Rejects([]byte("-2")) || f.Shared() != nil)
		})
		require.NoError(t, node.Declare(following(t, d, 0, orders)))
		followtest.AwaitAbsent(t, c, orders)
	})

	t.Run("tracking", func(t *testing.T) {
		cache := transcript.Dial(t, node.Addr())
		cache.Do("HELLO", "3")
		cache.Expect("CLIENT TRACKING ON", `+"OK"`)
		cache.Do("BF.EXISTS", orders, "60")
		d.Run("INSERT INTO orders VALUES (60)")
		assert.Contains(t, cache.Receive(), "invalidate")
	})

	t.Run("guard", func(t *testing.T) {
		weir, cache := redis.NewClient(&redis.Options{Addr: node.Addr()}), redis.NewClient(&redis.Options{Addr: testserver.Redis(t).Addr})
		defer weir.Close()
		defer cache.Close()
		var queries atomic.Int64
		rows, err := guard.New(guard.Config{Weir: weir, Cache: cache, Filter: orders}, func(ctx context.Context, ids []int) (map[int]int, error) {
			queries.Add(1)
			var id int
			err := d.QueryRowContext(ctx, "SELECT id FROM orders WHERE id = $1", ids[0]).Scan(&id)
			if errors.Is(err, sql.ErrNoRows) {
				return map[int]int{}, nil
			}
			return map[int]int{id: id}, err
		})
		require.NoError(t, err)
		defer rows.Close()
		for id := 100; id < 130; id++ {
			_, err := rows.Get(t.Context(), id)
			require.ErrorIs(t, err, guard.ErrNotFound)
			d.Run(fmt.Sprintf("INSERT INTO orders VALUES (%d)", id))
			_, err = rows.Get(t.Context(), id)
			require.NoError(t, err, "no Create is needed")
		}

		d.Run("DELETE FROM orders WHERE id = 7")
		// A fence that is late lets a query through, so a busy machine may need several floods.
		eventually(t, "a flood for a deleted row costs at most one query", func() bool {
			before := queries.Load()
			for range 50 {
				_, err := rows.Get(t.Context(), 7)
				assert.ErrorIs(t, err, guard.ErrNotFound)
			}
			return queries.Load()-before <= 1
		})
		d.Run("INSERT INTO orders VALUES (7)")
		_, err = rows.Get(t.Context(), 7)
		require.NoError(t, err, "the row's return clears its mark")
	})
}

func TestFollowingInAGroup(t *testing.T) {
	t.Parallel()
	d := followtest.Postgres(t)
	g := grouptest.Start(t, 3, 1)
	voters, sidecar := g.Members[:3], g.Members[3]
	for _, m := range voters {
		require.NoError(t, m.Declare(following(t, d, 0, orders)))
	}
	follower := func() uint64 { return sidecar.Keyspace.Following().Keys()[filter.Key{Name: orders}].Follower }
	g.Await("a follower", func() bool { return follower() != 0 })
	c, stale := sidecar.Dial(), sidecar.Dial()
	stale.Expect("READONLY", `+"OK"`)
	followtest.AwaitAbsent(t, c, orders)
	commitAndLookUp(d, 1, 50, stale, c, voters[0].Dial(), voters[1].Dial(), voters[2].Dial())

	first := follower()
	for _, m := range voters {
		if m.Keyspace.Member() == first {
			m.Crash(0)
		}
	}
	g.Settle()
	commitAndLookUp(d, 51, 60, stale)
	g.Await("a takeover", func() bool { return follower() != first })
	commitAndLookUp(d, 61, 70, stale)
	followtest.AwaitAbsent(t, c, orders)
	c.Expect("BF.MEXISTS orders.id 1 51 60 70", "[ :1 :1 :1 :1 ]")
	commitAndLookUp(d, 71, 100, stale, c)
}
