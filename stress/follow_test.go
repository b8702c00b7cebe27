package stress

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/followtest"
	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/testserver"
)

const followedKey = "orders.id"

// committers insert rows, and look each one up as soon as its commit returns.
type committers struct {
	db   atomic.Pointer[followtest.Database]
	weir *redis.Client
	// Each lookup counts once. It is wrong if it said "absent" for a row that the table has.
	lastID, answered, wrong atomic.Int64
}

func newCommitters(d followtest.Database, weir *redis.Client) *committers {
	c := &committers{weir: weir}
	c.db.Store(&d)
	return c
}

// run goes on until done, and passes over the errors of a server that is down.
func (c *committers) run(ctx context.Context, goroutines int, done func() bool) {
	var running sync.WaitGroup
	for range goroutines {
		running.Go(func() {
			for !done() && ctx.Err() == nil {
				if c.commitAndLookUp(ctx) != nil {
					<-time.After(10 * time.Millisecond)
				}
			}
		})
	}
	running.Wait()
}

func (c *committers) commitAndLookUp(ctx context.Context) error {
	db, id := c.db.Load(), c.lastID.Add(1)
	if _, err := db.ExecContext(ctx, fmt.Sprintf("INSERT INTO orders (id) VALUES (%d)", id)); err != nil {
		return err
	}
	found, err := c.weir.BFExists(ctx, followedKey, id).Result()
	if err != nil {
		return err
	}
	c.answered.Add(1)
	// A change of schema or a crash of the database may have taken the row since.
	if !found && db.QueryRowContext(ctx, fmt.Sprintf("SELECT id FROM orders WHERE id = %d", id)).Scan(&id) == nil {
		c.wrong.Add(1)
	}
	return nil
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, scale(2*time.Minute, 5*time.Minute), 10*time.Millisecond, what)
}

// awaitLevel waits until the filter rejects ids again.
func awaitLevel(t *testing.T, weir *redis.Client) {
	t.Helper()
	eventually(t, "the filter is level with its table", func() bool {
		return slices.Contains(weir.BFMExists(t.Context(), followedKey, -1, -2, -3, -4).Val(), false)
	})
}

// requireEveryRow looks up all that a query can see.
func requireEveryRow(t *testing.T, d followtest.Database, weir *redis.Client) {
	t.Helper()
	rows, err := d.QueryContext(t.Context(), "SELECT concat(id) FROM orders ORDER BY id DESC") // the newest are the likeliest to be late
	require.NoError(t, err)
	defer rows.Close()
	var ids []any
	for rows.Next() {
		var id string
		require.NoError(t, rows.Scan(&id))
		ids = append(ids, id)
	}
	require.NoError(t, rows.Err())
	for batch := range slices.Chunk(ids, 10_000) {
		found, err := weir.BFMExists(t.Context(), followedKey, batch...).Result()
		require.NoError(t, err)
		if i := slices.Index(found, false); i >= 0 {
			require.Failf(t, "a row reads as absent", "id %s", batch[i])
		}
	}
}

func followFlags(url string) []string { return []string{"--from", url, "--follow", followedKey} }

// startFollowingGroup returns voters that declare the table, and a sidecar that does not.
func startFollowingGroup(t *testing.T, url string, size int) (voters []*launch.Server, sidecar *redis.Client) {
	var addresses []string
	start := func(args ...string) *launch.Server {
		port, err := launch.FreePort()
		require.NoError(t, err)
		address := net.JoinHostPort("127.0.0.1", port)
		server := testserver.Weir(t, append(args, "--group-listen", address, "--join", strings.Join(addresses, ","))...)
		addresses = append(addresses, address)
		if len(addresses) == 1 {
			require.NoError(t, server.InitGroup())
		}
		return server
	}
	for range size {
		voters = append(voters, start(followFlags(url)...))
	}
	sidecar = dial(t, start("--sidecar").Addr)
	eventually(t, "the group is whole", func() bool {
		info := sidecar.InfoMap(t.Context(), "replication")
		return info.Item("Replication", "group_voters") == fmt.Sprint(size) && sidecar.Exists(t.Context(), followedKey).Val() == 1
	})
	return voters, sidecar
}

// eachFollowedDatabase makes commits wait for the disk, or return before it has them.
func eachFollowedDatabase(t *testing.T, test func(*testing.T, followtest.Database)) {
	for name, settings := range map[string]struct{ postgres, mysql []string }{
		"synchronous":  {[]string{"-c", "fsync=on"}, []string{"--innodb-flush-log-at-trx-commit=1", "--sync-binlog=1"}},
		"asynchronous": {[]string{"-c", "synchronous_commit=off"}, []string{"--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0"}},
	} {
		if name == "synchronous" && !inFull {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Run("PostgreSQL", func(t *testing.T) { test(t, followtest.Postgres(t, settings.postgres...)) })
			testserver.EachMySQL(t, func(t *testing.T, start testserver.Starter) { test(t, followtest.MySQL(t, start, settings.mysql...)) })
		})
	}
}

func TestNoCommittedRowReadsAsAbsent(t *testing.T) {
	lookups := scale[int64](1000, 100_000)
	eachFollowedDatabase(t, func(t *testing.T, d followtest.Database) {
		c := newCommitters(d, nil)
		measure := func(t *testing.T, weir *redis.Client, enough func() bool) {
			awaitLevel(t, weir)
			c.weir = weir
			c.answered.Store(0)
			c.wrong.Store(0)
			var probes, rejected int
			var probing sync.WaitGroup
			probing.Go(func() { // a filter that always said "maybe" would pass too
				for ; !enough(); <-time.After(20 * time.Millisecond) {
					probes++
					if found, err := weir.BFExists(t.Context(), followedKey, -probes).Result(); err == nil && !found {
						rejected++
					}
				}
			})
			c.run(t.Context(), 32, enough)
			probing.Wait()
			t.Logf("%d of %d rows read as absent; %d of %d missing ids were rejected", c.wrong.Load(), c.answered.Load(), rejected, probes)
			if inFull {
				assert.Positive(t, rejected)
			}
		}
		hasAll := func() bool { return c.answered.Load() >= lookups }

		t.Run("alone", func(t *testing.T) {
			measure(t, dial(t, testserver.Weir(t, followFlags(d.URL)...).Addr), hasAll)
			assert.Zero(t, c.wrong.Load())
		})
		t.Run("through a sidecar", func(t *testing.T) {
			_, sidecar := startFollowingGroup(t, d.URL, 1)
			measure(t, sidecar, hasAll)
			assert.Zero(t, c.wrong.Load())
		})
		t.Run("without the fence, some do", func(t *testing.T) {
			unfenced := testserver.Weir(t, append(followFlags(d.URL), "--max-lag", "1h")...)
			measure(t, dial(t, unfenced.Addr), func() bool { return c.wrong.Load() > 0 && c.answered.Load() >= 1000 || c.answered.Load() >= 100_000 })
			assert.Positive(t, c.wrong.Load())
		})
	})
}
