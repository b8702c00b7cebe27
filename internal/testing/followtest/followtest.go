// Package followtest starts databases that are prepared as docs/following.md says, for tests that follow a table.
package followtest

import (
	"database/sql"
	"strings"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql" // the owner's drivers
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
)

// Password is that of weir's login.
const Password = "hunter2"

// Database has the empty tables orders (id) and users (name). Names ignore letter case.
type Database struct {
	// DB logs in as the owner, and URL as weir.
	*sql.DB
	URL    string
	Server *launch.Server
	t      testing.TB
}

// Postgres starts PostgreSQL with extra arguments.
func Postgres(t testing.TB, args ...string) Database {
	t.Helper()
	server := testserver.Postgres(t, append(args, "-c", "wal_level=logical")...)
	d := open(t, server, "pgx", server.URL, "postgres@")
	d.Run(
		"CREATE EXTENSION citext",
		"CREATE TABLE orders (id bigint PRIMARY KEY)",
		"CREATE TABLE users (name citext PRIMARY KEY)",
		"CREATE ROLE weir LOGIN REPLICATION PASSWORD '"+Password+"'",
		"GRANT SELECT ON orders, users TO weir",
		"CREATE PUBLICATION weir FOR TABLE orders, users WITH (publish = 'insert, update', publish_via_partition_root)")
	return d
}

// MySQL starts MySQL or MariaDB with extra arguments.
func MySQL(t testing.TB, start testserver.Starter, args ...string) Database {
	t.Helper()
	server := start(t, append(args, "--log-bin=log", "--binlog-format=ROW")...)
	d := open(t, server, "mysql", "root@tcp("+server.Addr+")/test", "root@")
	d.Run(
		"CREATE TABLE orders (id bigint PRIMARY KEY)",
		"CREATE TABLE users (name varchar(100) CHARACTER SET utf8mb4 PRIMARY KEY)",
		"DROP USER IF EXISTS ''@localhost",
		"CREATE USER weir IDENTIFIED BY '"+Password+"'",
		"GRANT SELECT ON orders TO weir",
		"GRANT SELECT ON users TO weir",
		"GRANT PROCESS, REPLICATION CLIENT, REPLICATION SLAVE /*M! , SLAVE MONITOR */ ON *.* TO weir",
		"FLUSH ENGINE LOGS") // or a kill could lose all of this
	return d
}

// Each runs a test on PostgreSQL, and on the servers of [testserver.EachMySQL].
func Each(t *testing.T, test func(*testing.T, Database)) {
	t.Run("PostgreSQL", func(t *testing.T) {
		t.Parallel()
		test(t, Postgres(t))
	})
	testserver.EachMySQL(t, func(t *testing.T, start testserver.Starter) { test(t, MySQL(t, start)) })
}

func open(t testing.TB, server *launch.Server, driver, source, owner string) Database {
	db, err := sql.Open(driver, source)
	require.NoError(t, err)
	db.SetMaxIdleConns(64) // or concurrent writers would spend their time connecting
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return Database{DB: db, URL: strings.Replace(server.URL, owner, "weir:"+Password+"@", 1), Server: server, t: t}
}

// Run runs each statement as the owner.
func (d Database) Run(statements ...string) {
	d.t.Helper()
	for _, statement := range statements {
		_, err := d.ExecContext(d.t.Context(), statement)
		require.NoError(d.t, err, statement)
	}
}

// AwaitAbsent waits until a key is level with its table, and so can reject an item that no row has.
func AwaitAbsent(t testing.TB, c *transcript.Client, key string) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		// One of them could be a false positive.
		assert.Contains(collect, c.Do("BF.MEXISTS", key, "-1", "-2", "-3", "-4"), ":0", c.Do("WEIR.STATUS", "0", "FLAGGED"))
	}, 2*time.Minute, 5*time.Millisecond)
}
