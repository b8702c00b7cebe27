package sql_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/sourcetest"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/source"
	sqlsource "github.com/weir/weir/source/sql"
)

func TestMariaDB(t *testing.T) {
	t.Parallel()
	server := testserver.MariaDB(t)
	db, err := sql.Open("mysql", "root@tcp("+server.Addr+")/test")
	require.NoError(t, err)
	d := openDatabase(t, db, server.URL)
	d.run(t, "CREATE USER reader@'127.0.0.1', watcher@'127.0.0.1' IDENTIFIED BY 'p@ss'",
		"GRANT SELECT ON test.* TO reader@'127.0.0.1', watcher@'127.0.0.1'", "GRANT PROCESS ON *.* TO watcher@'127.0.0.1'")
	watcher := d.as("watcher:p%40ss")

	t.Run("columns", d.testColumns)
	t.Run("transactions", watcher.testTransactions)
	t.Run("busy writers", d.testBusyWriters)
	t.Run("values", func(t *testing.T) {
		d.run(t, `CREATE TABLE kinds (big bigint unsigned, padded int(5) zerofill, amount decimal(6,2) zerofill,
			raw varbinary(4), fixed binary(3), uid uuid, flag tinyint(1), latin varchar(4) CHARSET latin1, ratio double)`,
			`INSERT INTO kinds VALUES (18446744073709551615, 42, 10, x'00ff', 'a', 'a0eebc999c0b4ef8bb6d6bb9bd380a11', 2, 'é', 1)`)
		for column, want := range map[string][]string{
			"big": {"18446744073709551615"}, "padded AS id": {"42", "00042"}, "amount": {"0010.00", "10"},
			"raw": {"\x00\xff"}, "fixed": {"a\x00\x00", "a"}, "uid": {"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
			"flag": {"2"}, "latin": {"é"},
		} {
			sourcetest.AssertItems(t, d.spec("SELECT "+column+" FROM kinds"), want...)
		}
		sourcetest.AssertRefused(t, d.spec("SELECT ratio FROM kinds"), "spell in many ways")
	})
	t.Run("failures", func(t *testing.T) {
		sourcetest.AssertRefused(t, d.spec("SELECT IF(seq < 20000, seq, (SELECT 1 UNION SELECT 2)) FROM seq_1_to_30000"), "more than 1 row")
		sourcetest.AssertRefused(t, d.spec("SELECT seq FROM seq_1_to_100 LIMIT ROWS EXAMINED 10"), "may be incomplete")
		sourcetest.AssertRefused(t, d.spec("DELETE FROM orders RETURNING id"), "READ ONLY")
		sourcetest.AssertRefused(t, d.spec("DROP TABLE orders"), "READ ONLY")
		sourcetest.AssertRefused(t, d.spec("BEGIN NOT ATOMIC SELECT 1; SELECT 2; END"), "several results")
		sourcetest.AssertStops(t, d.spec("SELECT seq FROM seq_1_to_1000000000000"))
		d.testCancel(t, "SELECT BENCHMARK(1000000000000, 1)",
			"SELECT count(*) FROM information_schema.processlist WHERE info LIKE 'SELECT BENCHMARK%'")
	})
	t.Run("a server-wide row limit", func(t *testing.T) {
		d.run(t, "SET GLOBAL sql_select_limit = 1")
		sourcetest.AssertItems(t, d.spec("SELECT seq FROM seq_1_to_2"), "1", "2")
		d.run(t, "SET GLOBAL sql_select_limit = DEFAULT")
	})
	t.Run("a transaction that becomes a prepared one", func(t *testing.T) {
		slow := d.session(t, "XA START 'pay'", "INSERT INTO orders VALUES (3)", "XA END 'pay'")
		d.assertWaitsFor(t, "3",
			func() { execute(t, slow, "XA PREPARE 'pay'"); require.NoError(t, slow.Close()) },
			func() { d.run(t, "XA COMMIT 'pay'") })
	})
	t.Run("a monitor keeps the list of transactions stale", func(t *testing.T) {
		const look = "SELECT * FROM information_schema.innodb_trx"
		monitor := d.session(t, look)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() {
			for ctx.Err() == nil {
				_, _ = monitor.ExecContext(ctx, look)
			}
		}()
		slow := d.session(t, "BEGIN", "INSERT INTO orders VALUES (4)")
		items, _, err := sourcetest.ReadWatching(t, d.spec("SELECT id FROM orders"), func(phase string) {
			if phase != source.PhaseSettling && phase != source.PhaseReading {
				stop()
				execute(t, slow, "COMMIT")
			}
		})
		require.NoError(t, err)
		assert.Contains(t, items, "4")
	})
	t.Run("a login without PROCESS", func(t *testing.T) {
		sourcetest.AssertNeedsCurrent(t, d.as("reader").spec("SELECT 1"), "grant it PROCESS")
	})
	t.Run("replicas", func(t *testing.T) {
		d.assertChecksAgain(t, "SET GLOBAL read_only = 1", "read_only is set")
		sourcetest.AssertNeedsCurrent(t, watcher.spec("SELECT 1"), "read_only is set")
		d.run(t, "SET GLOBAL read_only = 0", "CHANGE MASTER TO master_host = '127.0.0.1', master_port = "+server.Port())
		sourcetest.AssertNeedsCurrent(t, d.spec("SELECT 1"), "it is a replica")
		d.run(t, "START SLAVE SQL_THREAD")
		sourcetest.AssertNeedsCurrent(t, watcher.spec("SELECT 1"), "is or was a replica")
		d.run(t, "STOP SLAVE", "SET GLOBAL gtid_slave_pos = '0-2-3'")
		sourcetest.AssertNeedsCurrent(t, watcher.spec("SELECT 1"), "is or was a replica")
	})
}

func TestMySQLSessions(t *testing.T) {
	t.Parallel()
	testserver.EachMySQL(t, func(t *testing.T, start testserver.Starter) {
		server := start(t)
		db, err := sql.Open("mysql", "root@tcp("+server.Addr+")/test")
		require.NoError(t, err)
		d := openDatabase(t, db, server.URL)

		for id, lock := range []string{"FLUSH TABLES WITH READ LOCK", "LOCK TABLES orders READ"} {
			t.Run("an insert waits behind "+lock, func(t *testing.T) {
				backup, slow := d.session(t, lock), d.session(t, "BEGIN")
				inserted := make(chan error, 1)
				go func() {
					_, err := slow.ExecContext(t.Context(), fmt.Sprintf("INSERT INTO orders VALUES (%d)", id))
					inserted <- err
				}()
				d.awaitState(t, "Waiting for")
				d.assertWaitsFor(t, fmt.Sprint(id),
					func() { execute(t, backup, "UNLOCK TABLES"); require.NoError(t, <-inserted) },
					func() { execute(t, slow, "COMMIT") })
			})
		}
		t.Run("a query that waits for a named lock is not awaited", func(t *testing.T) {
			holder, waiter := d.session(t, "DO GET_LOCK('leader', 0)"), d.session(t)
			go func() { _, _ = waiter.ExecContext(t.Context(), "/* app */ SELECT GET_LOCK('leader', 3600)") }()
			d.awaitState(t, "User lock")
			sourcetest.AssertItems(t, d.spec("SELECT 1"), "1")
			execute(t, holder, "DO RELEASE_LOCK('leader')")
		})
		for _, engine := range []string{"MyISAM", "InnoDB"} {
			t.Run("a slow write of binary text to "+engine, func(t *testing.T) {
				d.run(t, "CREATE TABLE "+engine+" (turn int, note blob) ENGINE = "+engine)
				holder, slow := d.session(t, "DO GET_LOCK('turn', 0)"), d.session(t)
				go func() {
					_, _ = slow.ExecContext(t.Context(), "INSERT INTO "+engine+" VALUES (0, ''), (GET_LOCK('turn', 3600), _binary'\xff😀')")
				}()
				d.awaitState(t, "User lock")
				impatient := d.spec("SELECT 1")
				impatient.MaxWait = time.Nanosecond
				sourcetest.AssertRefused(t, impatient, `in the state "User lock"`)
				impatient.IsCurrent = true // which looks only at InnoDB's transactions
				if engine == "InnoDB" {
					sourcetest.AssertRefused(t, impatient, "gave up after waiting")
				}
				execute(t, holder, "DO RELEASE_LOCK('turn')")
				execute(t, slow, "DO RELEASE_LOCK('turn')")
			})
		}
		t.Run("init_connect", func(t *testing.T) {
			d.run(t, "CREATE TABLE names (name varchar(9) CHARSET utf8mb4)", "INSERT INTO names VALUES ('a😀'), ('é')",
				"CREATE USER reader@'127.0.0.1'", "GRANT SELECT, PROCESS ON *.* TO reader@'127.0.0.1'")
			for _, setup := range []string{"SET NAMES utf8", "SET character_set_results = latin1", "SET sql_select_limit = 1, completion_type = 2"} {
				d.run(t, "SET GLOBAL init_connect = '"+setup+"'")
				sourcetest.AssertItems(t, d.as("reader").spec("SELECT name FROM names"), "a😀", "é")
			}
		})
	})
}

func (d database) awaitState(t *testing.T, prefix string) {
	t.Helper()
	config, err := sqlsource.MySQLConfig(d.url)
	require.NoError(t, err)
	conn, err := sqlsource.ConnectMySQL(t.Context(), config)
	require.NoError(t, err)
	defer conn.Close()
	require.Eventually(t, func() bool {
		processes, _ := conn.Processes(t.Context())
		return slices.ContainsFunc(processes, func(p sqlsource.MySQLProcess) bool { return p.Statement != "" && strings.HasPrefix(p.State, prefix) })
	}, time.Minute, 10*time.Millisecond)
}
