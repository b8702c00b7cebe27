package sql_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/sourcetest"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/source"
)

func TestPostgres(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t, "-c", "max_prepared_transactions=2")
	db, err := sql.Open("pgx", server.URL)
	require.NoError(t, err)
	d := openDatabase(t, db, server.URL)
	d.run(t, "CREATE USER reader", "GRANT SELECT ON orders TO reader", "CREATE DOMAIN digest AS bytea")

	t.Run("columns", d.testColumns)
	t.Run("transactions, seen by a plain login", d.as("reader").testTransactions)
	t.Run("busy writers", d.testBusyWriters)
	t.Run("values", func(t *testing.T) {
		sourcetest.AssertItems(t, d.spec("SELECT -9223372036854775807::bigint"), "-9223372036854775807")
		sourcetest.AssertItems(t, d.spec("SELECT 'A0EEBC999C0B4EF8BB6D6BB9BD380A11'::uuid"), "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
		sourcetest.AssertItems(t, d.spec(`SELECT '\x00ff'::bytea UNION ALL SELECT ''`), "\x00\xff", "")
		sourcetest.AssertItems(t, d.spec(`SELECT '\x00ff'::digest`), "\x00\xff")
		sourcetest.AssertItems(t, d.spec("SELECT 'ab'::char(4)"), "ab  ", "ab")
		sourcetest.AssertItems(t, d.spec("SELECT 120::numeric(9,2)"), "120.00", "120")
		sourcetest.AssertItems(t, d.spec("SELECT '2024-01-02'::date"), "2024-01-02")
		for _, value := range []string{"1e15::float8", "now()", `'{"a":"b"}'::jsonb->'a'`, "ARRAY[1]", "(1, 2)"} {
			sourcetest.AssertRefused(t, d.spec("SELECT "+value), "spell in many ways")
		}
	})
	t.Run("failures", func(t *testing.T) {
		sourcetest.AssertRefused(t, d.spec("SELECT 1 / (20000 - n) FROM generate_series(1, 30000) n"), "division by zero")
		sourcetest.AssertRefused(t, d.spec("DELETE FROM orders RETURNING id"), "read-only transaction")
		sourcetest.AssertRefused(t, d.spec("DROP TABLE orders"), "must be a SELECT")
		sourcetest.AssertRefused(t, d.spec("COMMIT; DELETE FROM orders"), "multiple commands")
		sourcetest.AssertStops(t, d.spec("SELECT generate_series(1, 1000000000000)"))
		d.testCancel(t, "SELECT 1 FROM pg_sleep(3600)", "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
	})
	t.Run("a transaction that becomes a prepared one", func(t *testing.T) {
		slow := d.session(t, "BEGIN", "INSERT INTO orders VALUES (3)")
		d.assertWaitsFor(t, "3",
			func() { execute(t, slow, "PREPARE TRANSACTION 'pay'") },
			func() { execute(t, slow, "COMMIT PREPARED 'pay'") })
	})
	t.Run("a table that is rewritten as the query starts", func(t *testing.T) {
		d.run(t, "CREATE TABLE parts (id int) PARTITION BY LIST (id)", "CREATE TABLE part PARTITION OF parts DEFAULT",
			"INSERT INTO parts VALUES (7)", "CREATE TABLE migrated AS TABLE parts")
		d.assertOutlastsRewrite(t, "migrated", "ALTER TABLE migrated ALTER id TYPE bigint")
		d.assertOutlastsRewrite(t, "parts", "TRUNCATE part; INSERT INTO part VALUES (7)")
		d.assertOutlastsRewrite(t, "parts",
			"CREATE TABLE moved AS TABLE part; DELETE FROM part; ALTER TABLE parts ATTACH PARTITION moved FOR VALUES IN (7)")
	})
	t.Run("libpq's options", func(t *testing.T) {
		with := func(url string) source.Spec { return source.Spec{From: url, Query: "SELECT 1"} }
		sourcetest.AssertItems(t, with(d.url+"&keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3"+
			"&gssencmode=disable&fallback_application_name=x&sslcompression=0&ssl_min_protocol_version=TLSv1.3&load_balance_hosts=random"), "1")
		sourcetest.AssertItems(t, with(d.url+"&keepalives=0&gssencmode=prefer"), "1")
		sourcetest.AssertItems(t, with("postgres://postgres@db.invalid:"+server.Port()+"/postgres?hostaddr=127.0.0.1"), "1")
		sourcetest.AssertItems(t, with("postgres://postgres@/postgres?hostaddr=127.0.0.1&port="+server.Port()), "1")
		for name, value := range map[string]string{
			"gssencmode": "require", "sslcrl": "revoked", "requirepeer": "postgres", "hostaddr": "db", "keepalives_idle": "soon",
			"replication": "database", "ssl_max_protocol_version": "SSLv3", "scram_client_key": "hunter2",
		} {
			_, _, err := sourcetest.ReadAll(t, with(d.url+"&"+name+"="+value))
			require.ErrorContains(t, err, "option "+name)
			assert.NotContains(t, err.Error(), "hunter2")
		}
	})
	t.Run("limited logins", func(t *testing.T) {
		d.run(t, "ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
		sourcetest.AssertRefused(t, d.as("reader").spec("SELECT id FROM orders"), "BYPASSRLS")
		d.run(t, "REVOKE SELECT ON pg_locks FROM PUBLIC")
		sourcetest.AssertNeedsCurrent(t, d.as("reader").spec("SELECT 1"), "cannot see open transactions")
	})
	t.Run("replicas", func(t *testing.T) {
		d.assertChecksAgain(t, "CREATE SUBSCRIPTION copy CONNECTION '' PUBLICATION orders WITH (connect = false)", "subscribes to another")
		sourcetest.AssertNeedsCurrent(t, d.as("reader").spec("SELECT 1"), "subscribes to another")
		require.NoError(t, os.WriteFile(filepath.Join(server.Dir, "standby.signal"), nil, 0o666))
		require.NoError(t, os.Chmod(filepath.Join(server.Dir, "standby.signal"), 0o666))
		require.NoError(t, server.Restart())
		sourcetest.AssertNeedsCurrent(t, d.spec("SELECT 1"), "it is a standby")
	})
}

// assertOutlastsRewrite begins a rewrite too late to be awaited, and commits it once the query waits for its lock.
func (d database) assertOutlastsRewrite(t *testing.T, table, rewrite string) {
	const commitOnceAwaited = `DO $$ BEGIN
		WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP END LOOP; END $$; COMMIT`
	writer, committed := d.session(t), make(chan error, 1)
	items, _, err := sourcetest.ReadWatching(t, d.spec("SELECT id FROM "+table), func(phase string) {
		if phase == source.PhaseReading {
			execute(t, writer, "BEGIN", rewrite)
			go func() {
				_, err := writer.ExecContext(t.Context(), commitOnceAwaited)
				committed <- err
			}()
		}
	})
	require.NoError(t, err)
	require.NoError(t, <-committed)
	assert.Equal(t, []string{"7"}, items, rewrite)
}
