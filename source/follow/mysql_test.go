package follow_test

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/sourcetest"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/source"
	"github.com/weir/weir/source/follow"
)

// mysqlDatabase is MySQL or MariaDB. One call may run several statements, which then share a session.
type mysqlDatabase struct {
	database
	server    *launch.Server
	isMariaDB bool
}

// startMySQL gives weir a login of its own, with no rights yet.
func startMySQL(t *testing.T, start testserver.Starter, args ...string) mysqlDatabase {
	t.Helper()
	server := start(t, args...)
	db, err := sql.Open("mysql", "root@tcp("+server.Addr+")/test?multiStatements=true")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	db.SetMaxIdleConns(0) // so that a session's settings end with it
	d := mysqlDatabase{database: database{DB: db, url: strings.Replace(server.URL, "root@", "weir:hunter2@", 1)}, server: server}
	d.isMariaDB = strings.Contains(d.value(t, "SELECT VERSION()"), "MariaDB")
	d.run(t, d.either("REVOKE ALL ON test.* FROM PUBLIC", "DO 0"), "DROP USER IF EXISTS ''@localhost", "CREATE USER weir IDENTIFIED BY 'hunter2'")
	return d
}

func startLoggingMySQL(t *testing.T, start testserver.Starter, args ...string) mysqlDatabase {
	t.Helper()
	d := startMySQL(t, start, append(args, "--log-bin=log", "--binlog-format=ROW")...)
	d.run(t, "GRANT SELECT, PROCESS, REPLICATION CLIENT, REPLICATION SLAVE"+d.either(", SLAVE MONITOR", "")+" ON *.* TO weir",
		"CREATE TABLE other (id int PRIMARY KEY)")
	return d
}

func (d mysqlDatabase) either(forMariaDB, forMySQL string) string {
	if d.isMariaDB {
		return forMariaDB
	}
	return forMySQL
}

// requireScanned checks that the stream has brought exactly what a scan of each column finds.
func (f follower) requireScanned(t *testing.T) {
	t.Helper()
	for i, table := range f.Tables {
		f.requireKeys(t, i)
		scan, _ := table.Scan()
		items, _, err := sourcetest.ReadAll(t, source.Spec{From: f.url, Query: scan.Query})
		require.NoError(t, err)
		require.NotEmpty(t, items)
		want := map[string]bool{}
		for _, item := range items {
			want[item] = true
		}
		f.sink.mu.Lock()
		assert.Equal(t, want, f.sink.keys[i], table.Name)
		f.sink.mu.Unlock()
	}
}

func (f follower) awaitVisible(t *testing.T) {
	t.Helper()
	require.Eventually(t, func() bool { return f.fence(t, 0).Visible == f.sink.Index() }, patience, poll)
}

// assertNotVisible outlasts the follower's next two looks at the running statements, which the server counts in its log of queries.
func (d mysqlDatabase) assertNotVisible(t *testing.T, f follower, before uint64) {
	t.Helper()
	d.run(t, "SET sql_log_bin = 0; TRUNCATE mysql.general_log; SET GLOBAL log_output = 'TABLE', GLOBAL general_log = 1")
	defer d.run(t, "SET GLOBAL general_log = 0")
	require.Eventually(t, func() bool { // each survey is two seconds after the last, and so two looks
		return d.value(t, "SELECT count(*) >= 2 FROM mysql.general_log WHERE user_host LIKE '%weir%' AND argument LIKE '%IS_USED_LOCK%'") == "1"
	}, patience, 20*poll)
	assert.Equal(t, before, f.fence(t, 0).Visible)
}

func TestMySQLStream(t *testing.T) {
	t.Parallel()
	testserver.EachMySQL(t, func(t *testing.T, start testserver.Starter) {
		d := startLoggingMySQL(t, start)
		t.Run("commits", func(t *testing.T) {
			d.run(t, "CREATE TABLE orders (id int PRIMARY KEY)")
			d.SetMaxIdleConns(1)
			d.testCommits(t, "orders")
			d.SetMaxIdleConns(0)
		})
		t.Run("new files, with and without checksums", func(t *testing.T) {
			f := d.follow(t, "other.id")
			for id, rotate := range []string{"FLUSH BINARY LOGS", "SET GLOBAL binlog_checksum = NONE", "FLUSH BINARY LOGS", "SET GLOBAL binlog_checksum = CRC32"} {
				d.run(t, rotate)
				f.requireKeys(t, 0)
				d.run(t, fmt.Sprintf("INSERT INTO other VALUES (%d)", id))
				f.requireKeys(t, 0, fmt.Sprint(id))
			}
		})
		t.Run("busy writers", d.testBusyWriters)
		t.Run("spellings", d.testSpellings)
		t.Run("other columns", d.testOtherColumns)
		t.Run("hidden rows", d.testHiddenRows)
		t.Run("upkeep is no change", func(t *testing.T) {
			f := d.follow(t, "other.id")
			d.run(t, "ANALYZE TABLE other", "OPTIMIZE TABLE other", "FLUSH TABLES other", "GRANT SELECT ON other TO weir",
				"CREATE TABLE other_2 AS SELECT * FROM other", "DROP TABLE other_2",
				"BEGIN; INSERT INTO other VALUES (50); SAVEPOINT a; INSERT INTO other VALUES (51); ROLLBACK TO a; COMMIT")
			f.requireKeys(t, 0, "50")
		})
		t.Run("a second follower", func(t *testing.T) {
			first, second := d.follow(t, "other.id"), d.follow(t, "other.id")
			d.run(t, "INSERT INTO other VALUES (60)")
			first.requireKeys(t, 0, "60")
			second.requireKeys(t, 0, "60")
		})
		t.Run("the URL's options", func(t *testing.T) {
			for i, options := range []string{"tls=false", "socket=" + d.server.Scratch("socket"), d.either("tls=preferred", "tls=skip-verify")} {
				f := database{DB: d.DB, url: d.url + "?" + options}.follow(t, "other.id")
				d.run(t, fmt.Sprintf("INSERT INTO other VALUES (%d)", 100+i))
				f.requireKeys(t, 0, fmt.Sprint(100+i))
			}
		})
		t.Run("the log is reset", func(t *testing.T) {
			f := d.follow(t, "other.id")
			reset := "RESET BINARY LOGS AND GTIDS"
			if d.isMariaDB || strings.HasPrefix(d.value(t, "SELECT VERSION()"), "8.0.") {
				reset = "RESET MASTER"
			}
			d.run(t, reset, "INSERT INTO other VALUES (70)")
			_, err := f.Fence(t.Context())
			require.Error(t, err)
		})
	})
}

// testBusyWriters fences while others commit, and while the log moves from file to file.
func (d mysqlDatabase) testBusyWriters(t *testing.T) {
	const writers, commits = 4, 300
	d.run(t, "CREATE TABLE busy (id int PRIMARY KEY)", "SET GLOBAL max_binlog_size = 4096")
	defer d.run(t, "SET GLOBAL max_binlog_size = DEFAULT")
	d.SetMaxIdleConns(writers)
	defer d.SetMaxIdleConns(0)
	f := d.follow(t, "busy.id")
	var writing sync.WaitGroup
	for writer := range writers {
		writing.Go(func() {
			for id := writer; id < writers*commits; id += writers {
				var visible string // perhaps another writer's, whose commit has yet to return
				_, insertErr := d.Exec(fmt.Sprintf("INSERT INTO busy VALUES (%d)", id))
				readErr := d.QueryRow("SELECT MAX(id) FROM busy").Scan(&visible)
				passage, fenceErr := f.Fence(t.Context())
				if !assert.NoError(t, errors.Join(insertErr, readErr, fenceErr)) {
					return
				}
				assert.NoError(t, passage.Tables[0].Doubt)
				assert.True(t, f.sink.has(0, fmt.Sprint(id)) && f.sink.has(0, visible), "%d or %s is missing", id, visible)
			}
		})
	}
	writing.Wait()
}

func (d mysqlDatabase) testSpellings(t *testing.T) {
	columns := map[string][]string{
		"tinyint": {"-128", "127"}, "tinyint(1) unsigned": {"255"}, "smallint": {"-2"}, "mediumint": {"-8388608"}, "mediumint unsigned": {"16777215"},
		"int(5) zerofill": {"42", "4294967295"}, "bigint": {"-9223372036854775808"}, "bigint unsigned": {"18446744073709551615"},
		"decimal(6,2) zerofill": {"10", "0"}, "decimal(2,2) zerofill": {"0.5"}, "decimal(2,2)": {"-0.05", "0"}, "decimal(9)": {"-120", "0"},
		"decimal(40,19)": {"-123456789012345678901.0000000012345678901", "1000000000.5"}, "decimal(18,9)": {"-0.000000001", "7"},
		"date": {"'2024-01-02'", "'0000-00-00'"}, "year": {"2024", "0"},
		"char(4)": {"'ab '", "''"}, "char(200)": {"REPEAT('😀', 200)"}, "varchar(9)": {"'é😀 '", "''"}, "varchar(300)": {"REPEAT('x', 300)"},
		"char(3) CHARSET latin1": {"'é€'", "x'81'"}, "text CHARSET cp1251": {"'Жук'"}, "varchar(3) CHARSET utf8mb3": {"'é'"},
		"binary(3)": {"'a'", "''", "'a  '"}, "varbinary(3)": {"x'00ff00'"}, "tinyblob": {"x'00'"}, "longtext": {"'a'"},
	}
	if d.isMariaDB {
		columns["uuid"] = []string{"'123e4567-e89b-12d3-a456-426614174000'", "'a0eebc99-9c0b-7ef8-0b6d-6bb9bd380000'", "REPEAT('0', 32)"}
		columns["inet4"] = []string{"'10.0.0.0'", "'0.0.0.0'"}
		columns["inet6"] = []string{"'::'", "'::1'", "'::1.2.3.4'", "'::ffff:1.2.3.4'", "'1::'"}
		random := rand.New(rand.NewPCG(1, 2))
		for range 200 {
			var groups []string
			for range 8 {
				groups = append(groups, []string{"0", "0", "0", "ffff", "a0"}[random.IntN(5)])
			}
			columns["inet6"] = append(columns["inet6"], "'"+strings.Join(groups, ":")+"'")
		}
	}
	var definitions, followed, inserts []string
	for kind, values := range columns {
		name := fmt.Sprintf("c%02d", len(followed))
		definitions, followed = append(definitions, name+" "+kind), append(followed, `test."Odd.Name".`+strings.ToUpper(name))
		inserts = append(inserts, "INSERT INTO `Odd.Name` ("+name+") VALUES ("+strings.Join(values, "), (")+")")
	}
	d.run(t, "CREATE TABLE `Odd.Name` ("+strings.Join(definitions, ", ")+")")
	f := d.follow(t, followed...)
	d.run(t, "SET sql_mode = ''; "+strings.Join(inserts, "; "))
	f.requireScanned(t)
	f.Close()

	d.run(t, "CREATE TABLE padded (id char(4))", "SET GLOBAL sql_mode = 'PAD_CHAR_TO_FULL_LENGTH'")
	defer d.run(t, "SET GLOBAL sql_mode = DEFAULT")
	f = d.follow(t, "padded.id")
	d.run(t, "INSERT INTO padded VALUES ('é')")
	f.requireKeys(t, 0, "é", "é   ")
}

// testOtherColumns puts the key among columns of every type, and some that the catalog does not list.
func (d mysqlDatabase) testOtherColumns(t *testing.T) {
	d.run(t, `CREATE TABLE wide (n serial PRIMARY KEY, hidden int INVISIBLE DEFAULT 1, f float DEFAULT 1, g double DEFAULT 2,
		b1 bit(1) DEFAULT 1, b9 bit(9) DEFAULT 3, b16 bit(16) DEFAULT 3, t0 time DEFAULT '1:02', t3 time(3) DEFAULT '1:02',
		d0 datetime DEFAULT NOW(), d6 datetime(6) DEFAULT NOW(6), s1 timestamp(1) DEFAULT NOW(1), e enum('a', 'b') DEFAULT 'b',
		s set('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i') DEFAULT 'i', p point DEFAULT (POINT(1, 2)), j json DEFAULT ('{"a": "long text", "b": [1]}'),
		m mediumblob DEFAULT ('m'), c char(100) DEFAULT 'c', v int AS (hidden + 1), nothing int)`,
		d.either("ALTER TABLE wide ADD UNIQUE (m, nothing)", "ALTER TABLE wide ADD INDEX ((hidden * 2)), ADD INDEX ((CAST(j->'$.b' AS unsigned ARRAY)))"),
		"ALTER TABLE wide ADD id int INVISIBLE, ADD last varchar(9) DEFAULT 'last'",
		d.either("CREATE TABLE implicit (a int) WITH SYSTEM VERSIONING", "SET sql_generate_invisible_primary_key = 1; CREATE TABLE implicit (a int)"),
		d.either("SET system_versioning_alter_history = KEEP; ", "")+"ALTER TABLE implicit ADD id int",
		d.either("DO 0", "SET GLOBAL show_gipk_in_create_table_and_information_schema = 0"))
	f := d.follow(t, "wide.id", "implicit.id")
	d.run(t, "INSERT INTO implicit VALUES (1, 2), (3, 4)")
	f.requireKeys(t, 1, "2", "4")
	for i, setting := range []string{
		"SET binlog_row_image = FULL", "SET binlog_row_image = MINIMAL", "SET binlog_row_image = NOBLOB",
		d.either("SET skip_replication = 1", "SET binlog_row_value_options = PARTIAL_JSON"),
		d.either("SET GLOBAL log_bin_compress = 1, GLOBAL log_bin_compress_min_len = 10", "SET binlog_transaction_compression = 1"),
		d.either("SET binlog_annotate_row_events = 0", "SET binlog_rows_query_log_events = 1"),
	} {
		id := 10 * i
		d.run(t, fmt.Sprintf(`%s; INSERT INTO wide (id) VALUES (%d), (%[2]d + 1), (NULL); UPDATE wide SET f = f + 1;
			UPDATE wide SET id = id + 2, j = JSON_SET(j, '$.a', 'b'); DELETE FROM wide`, setting, id))
		f.requireKeys(t, 0, fmt.Sprint(id), fmt.Sprint(id+1), fmt.Sprint(id+2), fmt.Sprint(id+3))
		assert.Len(t, f.sink.keys[0], 4*(i+1), setting)
		assert.EqualValues(t, 3*(i+1), f.Tables[0].Deleted(), setting)
	}
	d.run(t, d.either("DO 0", "SET binlog_transaction_compression = 1")+`; INSERT INTO wide (id)
		WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 100) SELECT 1000 + 100 * a.n + b.n FROM s a, s b`)
	f.requireKeys(t, 0, "1101", "11100")
}

func (d mysqlDatabase) testHiddenRows(t *testing.T) {
	for name, test := range map[string]struct{ create, change string }{
		"swap":     {"CREATE TABLE @ (id int); CREATE TABLE @_new AS SELECT 7 id", "RENAME /* gh-ost */ TABLE @ TO @_old, `@_new` TO `@`"},
		"recolumn": {"CREATE TABLE @ AS SELECT 6 id, 7 new", "/*!50000 ALTER TABLE @ RENAME COLUMN id TO old, RENAME COLUMN new TO id */"},
		"readd":    {"CREATE TABLE @ AS SELECT 6 id, 6 a", "ALTER TABLE @ DROP id; ALTER TABLE test.@ ADD id int DEFAULT 7"},
		"recreate": {"CREATE TABLE @ (id int)", "DROP TABLE @; CREATE TABLE @ AS SELECT 6 a, 7 id"},
		"emptied":  {"CREATE TABLE @ (id int)", "TRUNCATE @; INSERT INTO @ VALUES (7)"},
		"minimal":  {"CREATE TABLE @ (n int PRIMARY KEY, id int DEFAULT 7)", "SET binlog_row_image = MINIMAL; INSERT INTO @ (n) VALUES (1)"},
		"exchange": {
			"CREATE TABLE @ (id int) PARTITION BY HASH (id); CREATE TABLE @_new (id int); INSERT INTO @_new VALUES (7)",
			"ALTER TABLE @ EXCHANGE PARTITION p0 WITH TABLE @_new",
		},
	} {
		t.Run(name, func(t *testing.T) {
			d.run(t, strings.ReplaceAll(test.create, "@", name))
			d.testHiddenRow(t, name+".id", "other.id", "7", strings.ReplaceAll(test.change, "@", name))
		})
	}
	d.run(t, "CREATE TABLE target (id int)", "CREATE TABLE front (id int)", "SET GLOBAL log_bin_trust_function_creators = 1",
		"CREATE TRIGGER pass AFTER INSERT ON front FOR EACH ROW INSERT INTO target VALUES (NEW.id)",
		"CREATE FUNCTION put(n int) RETURNS int BEGIN INSERT INTO target VALUES (n); RETURN n; END")
	f := d.follow(t, "target.id")
	for id, write := range []string{"INSERT INTO front VALUES (%d)", "DO put(%d)", d.either("CREATE TABLE copied AS SELECT put(%d) n", "SELECT put(%d)")} {
		d.run(t, "SET binlog_format = STATEMENT; "+fmt.Sprintf(write, id))
		require.ErrorContains(t, f.fence(t, 0).Doubt, "logged as a statement", write)
		f.load(t, 0)
		f.requireKeys(t, 0, fmt.Sprint(id))
	}
}

func TestMySQLRowsThatComeBeforeTheyAreVisible(t *testing.T) {
	t.Parallel()
	testserver.EachMySQL(t, func(t *testing.T, start testserver.Starter) {
		d := startLoggingMySQL(t, start)
		f := d.follow(t, "other.id")
		d.run(t, "XA START 'now'; INSERT INTO other VALUES (1); XA END 'now'; XA COMMIT 'now' ONE PHASE")
		f.requireKeys(t, 0, "1")
		f.awaitVisible(t)

		before := f.sink.Index()
		session, err := d.Conn(t.Context())
		require.NoError(t, err)
		defer session.Close()
		_, err = session.ExecContext(t.Context(), "XA START 'pay', 'x'; INSERT INTO other VALUES (2); XA END 'pay', 'x'; XA PREPARE 'pay', 'x'")
		require.NoError(t, err)
		f.requireKeys(t, 0, "2")
		d.assertNotVisible(t, f, before)
		_, err = session.ExecContext(t.Context(), "xa commit 'pay', 'x'")
		require.NoError(t, err)
		f.awaitVisible(t)
		f.Close()

		// The commit waits for a semi-synchronous replica, and weir is none.
		variable := d.either("rpl_semi_sync_master_", "rpl_semi_sync_source_")
		d.run(t, d.either("SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC", "INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'"),
			"SET GLOBAL "+variable+"timeout = 3600000, GLOBAL "+variable+"enabled = 1")
		f = d.follow(t, "other.id")
		before = f.sink.Index()
		committed := make(chan error, 1)
		go func() {
			_, err := d.Exec("INSERT INTO other VALUES (3)")
			committed <- err
		}()
		require.Eventually(t, func() bool { return f.sink.has(0, "3") }, patience, poll)
		d.assertNotVisible(t, f, before)
		assert.Equal(t, "0", d.value(t, "SELECT count(*) FROM other WHERE id = 3"))
		d.run(t, "SET GLOBAL "+variable+"enabled = 0")
		require.NoError(t, <-committed)
		f.awaitVisible(t)
	})
}

func TestMySQLCheck(t *testing.T) {
	t.Parallel()
	testserver.EachMySQL(t, func(t *testing.T, start testserver.Starter) {
		d := startMySQL(t, start, "--log-bin=log", "--binlog-format=MIXED")
		d.run(t, "CREATE TABLE orders (id int PRIMARY KEY)")
		assert.ErrorContains(t, d.check(t, "orders.id"), "binlog_format is MIXED")
		d.mend(t, "orders.id", "REPLICATION SLAVE ON *.* TO `weir`@`%`;")

		d.run(t, "CREATE TABLE old (id int) ENGINE = MyISAM", "GRANT SELECT ON old TO weir")
		d.mend(t, "old.id", "uses MyISAM")
		d.run(t, "CREATE TABLE narrow (a int, id int)", "GRANT SELECT (id) ON narrow TO weir")
		d.mend(t, "narrow.id", "may not read")

		d.run(t, "CREATE VIEW seen AS SELECT * FROM orders", `CREATE TABLE odd (e enum('a'), f double, g int AS (1) STORED,
			w varchar(9) CHARSET utf16, c int, FOREIGN KEY (c) REFERENCES orders (id) ON DELETE CASCADE ON UPDATE CASCADE,
			k int, FOREIGN KEY (k) REFERENCES orders (id) ON DELETE CASCADE)`, "GRANT SELECT ON test.* TO weir")
		causes := map[string]string{
			"none.id": "no table `test`.`none`", "orders.none": `no column "none"`, "seen.id": "is a view", "odd.e": "only as a number",
			"odd.f": "spell in many ways", "odd.g": "generated", "odd.w": "character set utf16", "odd.c": "ON UPDATE CASCADE",
		}
		if d.isMariaDB {
			d.run(t, "CREATE TABLE packed (note text COMPRESSED, id int)", "SET GLOBAL mysql56_temporal_format = 0", "CREATE TABLE dated (at time(3), id int)")
			causes["packed.id"], causes["dated.id"] = "COMPRESSED", "mariadb-5.3"
		}
		for column, cause := range causes {
			assert.ErrorContains(t, d.check(t, column), cause)
		}
		assert.NoError(t, d.check(t, "odd.k"))

		for _, url := range []string{d.url + "?tls=true", strings.Replace(d.url, "hunter2", "hunter22", 1)} {
			err := database{url: url}.check(t, "orders.id")
			require.Error(t, err)
			assert.NotContains(t, err.Error(), "hunter2")
		}

		f := d.open(t, "none.id", "orders.id")
		f.load(t, 1)
		d.run(t, "CREATE TABLE none AS SELECT 1 id")
		f.load(t, 0)
		f.requireKeys(t, 0, "1")
		d.run(t, "SET GLOBAL read_only = 1")
		f.requireEnd(t, "must lead to the primary")

		for arg, cause := range map[string]string{"--skip-log-bin": "the binary log is off", "--binlog-ignore-db=logs": "leaves some schemas out"} {
			d.server.Args = []string{"--log-bin=log", "--binlog-format=ROW", arg}
			require.NoError(t, d.server.Restart())
			_, err := follow.Check(t.Context(), d.spec(t, "orders.id"))
			require.ErrorContains(t, err, cause)
			assert.NotContains(t, err.Error(), "\n")
		}
	})
}

func TestMySQLURLThatMovesToAnotherServer(t *testing.T) {
	t.Parallel()
	testserver.EachMySQL(t, func(t *testing.T, start testserver.Starter) {
		old, promoted := startLoggingMySQL(t, start), startLoggingMySQL(t, start)
		var primary atomic.Pointer[launch.Server]
		primary.Store(old.server)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		go func() {
			for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
				go relay(client, primary.Load().Addr)
			}
		}()
		old.url = strings.Replace(old.url, old.server.Addr, listener.Addr().String(), 1)
		f := old.follow(t, "other.id")
		primary.Store(promoted.server)
		f.requireEnd(t, "no longer leads to the server")

		f = old.follow(t, "other.id")
		promoted.server.Kill()
		_, err = f.Fence(t.Context())
		require.Error(t, err)
	})
}

func relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
