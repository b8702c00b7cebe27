package follow_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/source/follow"
)

// startPostgres gives weir a login of its own, with no rights yet.
func startPostgres(t *testing.T, settings ...string) database {
	t.Helper()
	var args []string
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	server := testserver.Postgres(t, args...)
	db, err := sql.Open("pgx", server.URL)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	d := database{DB: db, url: strings.Replace(server.URL, "postgres@", "weir@", 1)}
	d.run(t, "CREATE ROLE weir LOGIN")
	return d
}

func startLogicalPostgres(t *testing.T, settings ...string) database {
	t.Helper()
	d := startPostgres(t, append(settings, "wal_level=logical")...)
	d.run(t, "ALTER ROLE weir REPLICATION", "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO weir")
	return d
}

func (d database) awaitNoSlot(t *testing.T) {
	t.Helper()
	require.Eventually(t, func() bool {
		var slots int
		return d.QueryRow("SELECT count(*) FROM pg_replication_slots").Scan(&slots) == nil && slots == 0
	}, patience, poll)
}

func TestPostgresStream(t *testing.T) {
	t.Parallel()
	d := startLogicalPostgres(t, "logical_decoding_work_mem=64kB", "max_prepared_transactions=2")
	d.run(t, "CREATE PUBLICATION weir FOR ALL TABLES WITH (publish = 'insert, update')", "CREATE TABLE other (id int PRIMARY KEY)")

	t.Run("commits", func(t *testing.T) {
		d.run(t, "CREATE TABLE orders (id int PRIMARY KEY)")
		d.SetMaxIdleConns(0) // a session reports its statistics at the latest when it ends
		d.testCommits(t, "orders")
		d.SetMaxIdleConns(2)
	})
	t.Run("asynchronous commits", func(t *testing.T) {
		f := d.follow(t, "other.id")
		for id := range 100 {
			d.run(t, fmt.Sprintf("BEGIN; SET LOCAL synchronous_commit = off; INSERT INTO other VALUES (%d); COMMIT", id))
			f.requireKeys(t, 0, fmt.Sprint(id))
		}
	})
	t.Run("spellings", func(t *testing.T) {
		d.run(t, `CREATE TABLE "Odd.Name" (b bytea, c char(4), "N" numeric(9,2), d date, u uuid, t text)`)
		var columns []string
		for _, name := range []string{"b", "c", "N", "D", "u", "t"} {
			columns = append(columns, `PUBLIC."Odd.Name".`+name)
		}
		f := d.follow(t, columns...)
		d.run(t, `INSERT INTO "Odd.Name" VALUES ('\x00ff', 'ab', 120, '2024-01-02', 'A0EEBC999C0B4EF8BB6D6BB9BD380A11', 'é😀'),
			('', NULL, NULL, NULL, NULL, '')`)
		for table, keys := range [][]string{{"\x00\xff", ""}, {"ab  ", "ab"}, {"120.00", "120"}, {"2024-01-02"}, {"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}, {"é😀", ""}} {
			f.requireKeys(t, table, keys...)
		}
	})
	t.Run("rows that come before their commit", func(t *testing.T) {
		d.run(t, "CREATE TABLE bulk (note text, id int PRIMARY KEY)")
		f := d.follow(t, "bulk.id", "other.id")
		before := f.sink.Index()
		tx, err := d.Begin()
		require.NoError(t, err)
		_, err = tx.Exec("INSERT INTO bulk (id) SELECT generate_series(1, 50000)")
		require.NoError(t, err)
		d.run(t, "INSERT INTO other VALUES (-1)")
		f.requireKeys(t, 0, "1")
		f.requireKeys(t, 1, "-1")
		assert.Equal(t, before, f.fence(t, 0).Visible)
		assert.Equal(t, f.sink.Index(), f.fence(t, 1).Visible)
		require.NoError(t, tx.Commit())
		f.requireKeys(t, 0, "50000")
		assert.Equal(t, f.sink.Index(), f.fence(t, 0).Visible)

		d.run(t, "BEGIN; INSERT INTO bulk (id) VALUES (-2); PREPARE TRANSACTION 'pay'", "COMMIT PREPARED 'pay'")
		f.requireKeys(t, 0, "-2")
	})
	for name, test := range map[string]struct{ create, change string }{
		"attach": {
			"CREATE TABLE @ (id int) PARTITION BY LIST (id); CREATE TABLE @_new AS SELECT 7 id",
			"ALTER TABLE @ ATTACH PARTITION @_new DEFAULT",
		},
		"inherit":  {"CREATE TABLE @ (id int); CREATE TABLE @_new AS SELECT 7 id", "ALTER TABLE @_new INHERIT @"},
		"retype":   {"CREATE TABLE @ AS SELECT 6 id", "ALTER TABLE @ ALTER id TYPE int USING id + 1"},
		"swap":     {"CREATE TABLE @ (id int); CREATE TABLE @_new AS SELECT 7 id", "ALTER TABLE @ RENAME TO @_old; ALTER TABLE @_new RENAME TO @"},
		"recolumn": {"CREATE TABLE @ AS SELECT 6 id, 7 new", "ALTER TABLE @ RENAME id TO old; ALTER TABLE @ RENAME new TO id"},
		"unlog":    {"CREATE TABLE @ (id int)", "ALTER TABLE @ SET UNLOGGED; INSERT INTO @ VALUES (7); ALTER TABLE @ SET LOGGED"},
		"readd":    {"CREATE TABLE @ AS SELECT 6 id, 6 other", "ALTER TABLE @ DROP id, ADD id int DEFAULT 7"},
	} {
		t.Run(name, func(t *testing.T) {
			d.run(t, strings.ReplaceAll(test.create, "@", name))
			d.testHiddenRow(t, name+".id", "other.id", "7", strings.ReplaceAll(test.change, "@", name))
		})
	}
	t.Run("upkeep is no change", func(t *testing.T) {
		f := d.follow(t, "other.id")
		d.run(t, "VACUUM FREEZE other", "ANALYZE other", "VACUUM FREEZE pg_class")
		f.requireKeys(t, 0)
	})
	d.awaitNoSlot(t)
}

func TestPostgresCheck(t *testing.T) {
	t.Parallel()
	d := startPostgres(t, "wal_level=logical")
	d.publication = `Odd "name's`
	d.run(t, "CREATE TABLE orders (id int PRIMARY KEY)")
	d.mend(t, "orders.id", "ALTER ROLE weir REPLICATION;")

	d.run(t, "CREATE TABLE keyless AS SELECT 1 id")
	d.mend(t, "keyless.id", "REPLICA IDENTITY FULL")
	d.run(t, "UPDATE keyless SET id = 2")

	d.run(t, "CREATE TABLE child (PRIMARY KEY (id)) INHERITS (orders)")
	d.mend(t, "orders.id", "lacks public.child")

	d.run(t, "CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY LIST (id)")
	d.mend(t, "parts.id", "lacks public.parts")
	d.run(t, "CREATE UNLOGGED TABLE part PARTITION OF parts DEFAULT")
	d.mend(t, "parts.id", "public.part is unlogged")

	d.run(t, "CREATE TABLE events (id int) PARTITION BY LIST (id)")
	d.mend(t, "events.id", "give each later partition a replica identity")

	d.run(t, "ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
	d.mend(t, "orders.id", "row-level security")
	d.run(t, `ALTER PUBLICATION "Odd ""name's" SET (publish = 'insert, delete')`)
	d.mend(t, "orders.id", "SET (publish = 'insert, update, delete');")
	if hasRowFilters := d.value(t, "SHOW server_version_num") >= "150000"; hasRowFilters {
		d.run(t, `ALTER PUBLICATION "Odd ""name's" SET TABLE parts, orders WHERE (id > 0)`)
		d.mend(t, "orders.id", "leaves out some rows")
	}

	d.run(t, "CREATE TYPE mood AS ENUM ('ok')", "CREATE VIEW seen AS TABLE orders",
		"CREATE TABLE odd (m mood, f float8, g int GENERATED ALWAYS AS (1) STORED)", "GRANT SELECT ON odd TO weir")
	for column, cause := range map[string]string{
		"none.id": `no table "none"`, "none.orders.id": `in the schema "none"`, "orders.none": `no column "none"`,
		"part.id": "is a partition", "seen.id": "is a view", "odd.m": "is an enum", "odd.g": "generated", "odd.f": "spell in many ways",
	} {
		assert.ErrorContains(t, d.check(t, column), cause)
	}

	f := d.open(t, "none.id", "orders.id", "parts.id")
	f.load(t, 1)
	f.load(t, 2)
	d.run(t, "INSERT INTO child VALUES (1)", "INSERT INTO parts VALUES (2)")
	f.requireKeys(t, 1, "1")
	f.requireKeys(t, 2, "2")
	assert.ErrorContains(t, f.fence(t, 0).Doubt, `no table "none"`)

	d.run(t, `ALTER PUBLICATION "Odd ""name's" DROP TABLE parts; INSERT INTO parts VALUES (3); ALTER PUBLICATION "Odd ""name's" ADD TABLE parts`)
	_, err := f.Fence(t.Context())
	assert.ErrorContains(t, err, "the publication changed")
}

func TestPostgresThatSubscribesToAnother(t *testing.T) {
	t.Parallel()
	d := startLogicalPostgres(t)
	d.run(t, "CREATE TABLE orders (id int PRIMARY KEY)", "CREATE TABLE copied (id int PRIMARY KEY)",
		"CREATE PUBLICATION weir FOR TABLE orders", "CREATE PUBLICATION upstream FOR TABLE copied",
		// The server stands in for its own publisher, which is safe while the subscription is disabled.
		"CREATE SUBSCRIPTION copy CONNECTION '"+d.url+"' PUBLICATION upstream WITH (enabled = false, create_slot = false)")
	assert.ErrorContains(t, d.check(t, "copied.id"), "filled by a subscription")
	f := d.follow(t, "orders.id")
	d.run(t, "INSERT INTO orders VALUES (1)")
	f.requireKeys(t, 0, "1")
}

func TestPostgresWithoutLogicalDecoding(t *testing.T) {
	t.Parallel()
	assert.ErrorContains(t, startPostgres(t).check(t, "orders.id"), "ALTER SYSTEM SET wal_level = logical;")
}

func TestPostgresComesToNoHarm(t *testing.T) {
	t.Parallel()
	d := startLogicalPostgres(t, "max_wal_size=32MB", "min_wal_size=32MB")
	d.run(t, "CREATE TABLE orders (id int PRIMARY KEY)", "CREATE PUBLICATION weir FOR TABLE orders")
	fillLog := func(t *testing.T) {
		for range 10 {
			d.run(t, "SELECT pg_logical_emit_message(true, 'filler', '')", "SELECT pg_switch_wal()")
		}
	}

	t.Run("an open transaction holds back the log", func(t *testing.T) {
		f := d.follow(t, "orders.id")
		tx, err := d.Begin()
		require.NoError(t, err)
		_, err = tx.Exec("INSERT INTO orders VALUES (1)")
		require.NoError(t, err)
		fillLog(t)
		f.requireEnd(t, "held back")
		require.NoError(t, tx.Rollback())
	})
	d.awaitNoSlot(t)
	t.Run("an open transaction holds up the slot's creation", func(t *testing.T) {
		tx, err := d.Begin()
		require.NoError(t, err)
		_, err = tx.Exec("INSERT INTO orders VALUES (1)")
		require.NoError(t, err)
		spec, opened := d.spec(t, "orders.id"), make(chan error, 1)
		go func() {
			_, err := follow.Open(t.Context(), spec, nil)
			opened <- err
		}()
		require.Eventually(t, func() bool {
			return d.QueryRow("SELECT 1 FROM pg_replication_slots WHERE restart_lsn IS NOT NULL").Scan(new(int)) == nil
		}, patience, poll)
		fillLog(t)
		require.ErrorContains(t, <-opened, "held back")
		d.awaitNoSlot(t)
		require.NoError(t, tx.Rollback())
	})
	t.Run("any standby may be a synchronous one", func(t *testing.T) {
		f := d.follow(t, "orders.id")
		d.run(t, "ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
		f.requireEnd(t, "synchronous_standby_names")
		assert.ErrorContains(t, d.check(t, "orders.id"), "synchronous_standby_names")
	})
	d.awaitNoSlot(t)
}
