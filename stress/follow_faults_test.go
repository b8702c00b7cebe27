package stress

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/followtest"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/testserver"
)

// A schemaChange brings rows that no stream shows as inserts into the table. The writers' ids are below 10^9.
type schemaChange struct {
	name string
	// The filter is level with the table after prepare, and then hide brings
	// the rows. If weir cannot follow the table after that, mend lets it again.
	prepare, hide, mend []string
}

// A dialect is how one kind of database is put through the faults.
type dialect struct {
	start    func(*testing.T) followtest.Database
	prepare  []string
	changes  []schemaChange
	bulkLoad func(rows int) []string
	// standby returns a copy that follows the primary, and the statements that promote it.
	standby func(t *testing.T, primary followtest.Database) (_ followtest.Database, promotion []string)
}

var postgresDialect = dialect{
	start:   func(t *testing.T) followtest.Database { return followtest.Postgres(t) },
	prepare: []string{"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO weir"},
	changes: []schemaChange{
		{name: "a new inheritance child", hide: []string{
			"CREATE TABLE child (PRIMARY KEY (id)) INHERITS (orders)", "INSERT INTO child VALUES (1e9 + 1)",
		}, mend: []string{"DROP TABLE child"}},
		{name: "a new type", hide: []string{"ALTER TABLE orders ALTER id TYPE numeric(20) USING id + 2e9"}},
		{name: "a column swapped by rename", prepare: []string{
			"ALTER TABLE orders ADD other bigint", "UPDATE orders SET other = id + 4e9",
		}, hide: []string{
			"BEGIN; ALTER TABLE orders RENAME id TO old; ALTER TABLE orders RENAME other TO id;" +
				"CREATE SEQUENCE olds; ALTER TABLE orders ALTER old SET DEFAULT -nextval('olds'); DELETE FROM orders WHERE id IS NULL; COMMIT",
		}},
		{name: "a table taken out of the publication", hide: []string{
			"BEGIN; ALTER PUBLICATION weir DROP TABLE orders; INSERT INTO orders (id) VALUES (10e9); ALTER PUBLICATION weir ADD TABLE orders; COMMIT",
		}},
		{name: "a dropped publication", hide: []string{"DROP PUBLICATION weir", "INSERT INTO orders (id) VALUES (11e9)"},
			mend: []string{"CREATE PUBLICATION weir FOR TABLE orders WITH (publish_via_partition_root)"}},
		{name: "a table swapped by rename", prepare: []string{
			"CREATE TABLE next (id bigint PRIMARY KEY) PARTITION BY RANGE (id)",
			"CREATE TABLE low PARTITION OF next FOR VALUES FROM (0) TO (20e9)", "INSERT INTO next VALUES (12e9)", "ALTER PUBLICATION weir ADD TABLE next",
		}, hide: []string{
			"BEGIN; ALTER TABLE orders RENAME TO previous; ALTER TABLE next RENAME TO orders; COMMIT",
		}},
		{name: "a filled partition", hide: []string{
			"CREATE TABLE filled (id bigint PRIMARY KEY)", "INSERT INTO filled VALUES (20e9)",
			"ALTER TABLE orders ATTACH PARTITION filled FOR VALUES FROM (20e9) TO (21e9)",
		}},
		{name: "an unlogged partition", hide: []string{
			"CREATE UNLOGGED TABLE unlogged PARTITION OF orders FOR VALUES FROM (21e9) TO (22e9)", "INSERT INTO orders VALUES (21e9)",
		}, mend: []string{"ALTER TABLE unlogged SET LOGGED"}},
	},
	bulkLoad: func(rows int) []string {
		return []string{fmt.Sprintf("INSERT INTO orders SELECT 15e9 + generate_series(1, %d)", rows)}
	},
	standby: func(t *testing.T, primary followtest.Database) (followtest.Database, []string) {
		standby := followtest.Postgres(t)
		standby.Server.Kill()
		require.NoError(t, os.RemoveAll(standby.Server.Dir))
		program := testserver.Program(t, filepath.Join(os.Getenv("WEIR_TEST_POSTGRES"), "pg_basebackup"))
		for _, command := range [][]string{
			{program, "--dbname", primary.Server.URL, "--pgdata", standby.Server.Dir, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"},
			{"chown", "-R", ownerOf(t, primary.Server.Dir), standby.Server.Dir},
		} {
			output, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
			require.NoError(t, err, string(output))
		}
		require.NoError(t, standby.Server.Restart())
		return standby, []string{"SELECT pg_promote()"}
	},
}

func mysqlDialect(start testserver.Starter) dialect {
	return dialect{
		start: func(t *testing.T) followtest.Database { return followtest.MySQL(t, start, "--server-id=1") },
		changes: []schemaChange{
			{name: "a table swapped by rename", hide: []string{
				"CREATE TABLE ghost (id bigint PRIMARY KEY) PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (20000000000), PARTITION high VALUES LESS THAN MAXVALUE)",
				"INSERT INTO ghost VALUES (1e9)", "RENAME TABLE orders TO previous, ghost TO orders",
			}},
			{name: "an exchanged partition", hide: []string{
				"CREATE TABLE filled (id bigint PRIMARY KEY)", "INSERT INTO filled VALUES (20e9)", "ALTER TABLE orders EXCHANGE PARTITION high WITH TABLE filled",
			}},
			{name: "a trigger of a write that is logged as a statement", prepare: []string{
				"CREATE TRIGGER copies AFTER INSERT ON filled FOR EACH ROW INSERT INTO orders VALUES (NEW.id)",
				"CREATE PROCEDURE write_a_statement() BEGIN SET SESSION binlog_format = STATEMENT; INSERT INTO filled VALUES (2e9); SET SESSION binlog_format = ROW; END",
			}, hide: []string{"CALL write_a_statement()"}},
			{name: "a minimal image that lacks the key", prepare: []string{
				"ALTER TABLE orders REMOVE PARTITIONING", "ALTER TABLE orders DROP PRIMARY KEY, ADD n bigint AUTO_INCREMENT PRIMARY KEY, MODIFY id bigint DEFAULT 3000000000, ADD KEY (id)",
				"CREATE PROCEDURE write_minimally() BEGIN SET SESSION binlog_row_image = MINIMAL; INSERT INTO orders () VALUES (); SET SESSION binlog_row_image = FULL; END",
			}, hide: []string{"CALL write_minimally()"}},
		},
		bulkLoad: func(rows int) []string {
			return []string{fmt.Sprintf("INSERT INTO orders (id) WITH RECURSIVE k AS (SELECT 0 AS i UNION ALL SELECT i + 1 FROM k WHERE i < 999) "+
				"SELECT 15e9 + a.i + 1000 * (b.i + 1000 * c.i) FROM k a, k b, k c WHERE c.i < %d AND b.i < %d", (rows+999_999)/1_000_000, min(rows/1000, 1000))}
		},
		standby: func(t *testing.T, primary followtest.Database) (followtest.Database, []string) {
			standby := followtest.MySQL(t, start, "--server-id=2", "--slave-skip-errors=all")
			// It replays the primary's log from the start, and skips the errors of a set-up that it has had itself.
			standby.Run("SET GLOBAL read_only = ON", fmt.Sprintf("/*M! CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %s, MASTER_USER = 'root', MASTER_USE_GTID = no */"+
				"/*!80023 CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %[1]s, SOURCE_USER = 'root' */", primary.Server.Port()), "START REPLICA")
			return standby, []string{"STOP REPLICA", "RESET REPLICA ALL", "SET GLOBAL read_only = OFF"}
		},
	}
}

func ownerOf(t *testing.T, path string) string {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return fmt.Sprint(info.Sys().(*syscall.Stat_t).Uid)
}

func TestFollowingThroughFaults(t *testing.T) {
	t.Run("PostgreSQL", func(t *testing.T) {
		t.Parallel()
		followThroughFaults(t, postgresDialect)
	})
	testserver.EachMySQL(t, func(t *testing.T, start testserver.Starter) { followThroughFaults(t, mysqlDialect(start)) })
}

// keepCommitting returns a function that runs a fault, and then checks every row, before and after the filter has recovered.
func keepCommitting(t *testing.T, c *committers) func(name string, fault func(), mend ...string) {
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { c.run(ctx, 2, func() bool { return false }) })
	t.Cleanup(running.Wait)
	t.Cleanup(stop)
	return func(name string, fault func(), mend ...string) {
		t.Helper()
		t.Log(name)
		fault()
		d := *c.db.Load()
		requireEveryRow(t, d, c.weir)
		d.Run(mend...)
		awaitLevel(t, c.weir)
		requireEveryRow(t, d, c.weir)
		before := c.answered.Load()
		eventually(t, "the writers go on", func() bool { return c.answered.Load() > before+20 })
		require.Zero(t, c.wrong.Load(), name)
	}
}

func followThroughFaults(t *testing.T, dialect dialect) {
	d := dialect.start(t)
	d.Run(dialect.prepare...)
	network := grouptest.NewNetwork(1)
	network.Host("db", d.Server.Addr)
	weir := testserver.Weir(t, followFlags(strings.Replace(d.URL, d.Server.Addr, network.Proxy(t, "db"), 1))...)
	c := newCommitters(d, dial(t, weir.Addr))
	awaitLevel(t, c.weir)
	survive := keepCommitting(t, c)
	// A restart also ends the pause that grows between reloads.
	kill := func() {
		survive("kill -9 of weir", func() { restart(t, weir, func() error { return c.weir.Ping(t.Context()).Err() }) })
	}

	survive("a restart of the database", func() { restart(t, d.Server, d.Ping) })
	if inFull { // weir waits 10 s for an answer
		survive("a cut connection", func() {
			network.Cut(grouptest.Outside, "db")
			requireEveryRow(t, d, c.weir)
			eventually(t, "weir gives up", func() bool { return strings.Contains(c.weir.Do(t.Context(), "WEIR.STATUS", 0).String(), "stream-lost") })
			network.Heal()
		})
	}
	kill()
	survive("a promotion", func() {
		standby, promotion := dialect.standby(t, d)
		id := c.lastID.Add(1)
		d.Run(fmt.Sprintf("INSERT INTO orders VALUES (%d)", id))
		eventually(t, "the standby catches up", func() bool {
			return standby.QueryRow(fmt.Sprintf("SELECT id FROM orders WHERE id = %d", id)).Scan(&id) == nil
		})
		d.Server.Kill()
		d = standby
		d.Run(promotion...)
		c.db.Store(&standby)
		network.Host("db", d.Server.Addr)
	})
	for _, change := range dialect.changes {
		kill()
		d.Run(change.prepare...)
		awaitLevel(t, c.weir)
		survive(change.name, func() { d.Run(change.hide...) }, change.mend...)
	}
	survive("a bulk load", func() { d.Run(dialect.bulkLoad(scale(50_000, 5_000_000))...) })
	assert.NotContains(t, weir.Log(), followtest.Password)
}

// restart waits until a client's pool has dropped its dead connections.
func restart(t *testing.T, server *launch.Server, ping func() error) {
	require.NoError(t, server.Restart())
	eventually(t, "a connection", func() bool { return ping() == nil })
}

func TestFollowingThroughTheFollowersDeath(t *testing.T) {
	testserver.EachMySQL(t, func(t *testing.T, start testserver.Starter) { killFollowers(t, followtest.MySQL(t, start)) })
	if inFull { // server.TestFollowingInAGroup is the quick form
		killFollowers(t, followtest.Postgres(t))
	}
}

func killFollowers(t *testing.T, d followtest.Database) {
	voters, sidecar := startFollowingGroup(t, d.URL, 3)
	awaitLevel(t, sidecar)
	survive := keepCommitting(t, newCommitters(d, sidecar))
	for range scale(1, 3) {
		follower := slices.MaxFunc(voters, func(a, b *launch.Server) int { return strings.Compare(lastTakeover(a), lastTakeover(b)) })
		survive("kill -9 of the follower", func() {
			follower.Kill()
			eventually(t, "a leader", func() bool { return sidecar.Do(t.Context(), "BF.ADD", "other", 1).Err() == nil })
		})
		require.NoError(t, follower.Restart())
	}
}

var takeovers = regexp.MustCompile(`time=(\S+) .*this member follows the database`)

// lastTakeover is a time from a member's log, or empty.
func lastTakeover(member *launch.Server) (latest string) {
	for _, match := range takeovers.FindAllStringSubmatch(member.Log(), -1) {
		latest = match[1]
	}
	return latest
}
