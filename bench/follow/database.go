//go:build linux

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	_ "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/bench/load"
	"github.com/weir/weir/bench/rig"
	"github.com/weir/weir/internal/testing/launch"
)

// A kind of database, and its SQL.
type kind struct {
	name   string
	start  func(launch.Options) (*launch.Server, error)
	args   []string
	driver string
	source func(*launch.Server) string
	schema string
	lookup string
	// bulkLoad takes the number of rows.
	bulkLoad string
	// decoder selects the id of the process that decodes the log for weir, if there is one.
	decoder string
	// pipelines is whether its driver can send a query before the last is answered.
	pipelines bool
}

var kinds = []kind{{
	name: "PostgreSQL", start: launch.Postgres, args: []string{"-c", "wal_level=logical", "-c", "autovacuum=off"},
	driver: "pgx", source: func(s *launch.Server) string { return s.URL },
	schema:   "CREATE TABLE orders (id text PRIMARY KEY); CREATE PUBLICATION weir FOR TABLE orders",
	lookup:   "SELECT 1 FROM orders WHERE id = $1",
	bulkLoad: "INSERT INTO orders SELECT 'z' || 1000000000 + generate_series(1, %d)",
	decoder:  "SELECT pid FROM pg_stat_replication", pipelines: true,
}, {
	name: "MariaDB", start: launch.MariaDB, args: []string{"--log-bin=log", "--binlog-format=ROW", "--innodb-log-file-size=512M"},
	driver: "mysql", source: func(s *launch.Server) string { return "root@tcp(" + s.Addr + ")/test" },
	schema:   "CREATE TABLE orders (id varbinary(32) PRIMARY KEY)",
	lookup:   "SELECT 1 FROM orders WHERE id = ?",
	bulkLoad: "INSERT INTO orders SELECT concat('z', 1000000000 + seq) FROM seq_1_to_%d",
}}

type database struct {
	kind
	*sql.DB
	server *launch.Server
}

// startDatabase fills the table with the items from 0 up to rows.
func startDatabase(ctx context.Context, kind kind, dir string, rows uint64) (*database, error) {
	server, err := kind.start(launch.Options{Args: kind.args, TempDir: dir})
	if err != nil {
		return nil, err
	}
	db, err := sql.Open(kind.driver, kind.source(server))
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	d := &database{kind, db, server}
	db.SetMaxIdleConns(clients)
	_, err = db.ExecContext(ctx, kind.schema)
	for id := uint64(0); id < rows && err == nil; {
		var values []string
		for ; id < rows && len(values) < 10_000; id++ {
			values = append(values, "('"+load.Item(id)+"')")
		}
		_, err = db.ExecContext(ctx, "INSERT INTO orders VALUES "+strings.Join(values, ","))
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *database) close() {
	_ = d.Close()
	_ = d.server.Close()
}

// cpuTime covers the server's children, both running and ended.
func (d *database) cpuTime() (total time.Duration) {
	const tick = 10 * time.Millisecond
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil && (stat.PID == d.server.PID() || stat.PPID == d.server.PID()) {
			own, _ := rig.CPUTime(stat.PID) // it may just have ended
			total += own + time.Duration(stat.CUTime+stat.CSTime)*tick
		}
	}
	return total
}

func (d *database) decodingTime(ctx context.Context) (used time.Duration) {
	var pid int
	if d.decoder != "" && d.QueryRowContext(ctx, d.decoder).Scan(&pid) == nil {
		used, _ = rig.CPUTime(pid)
	}
	return used
}

// missRate is how many queries for missing ids the database answers in a second of its own CPU time.
func (d *database) missRate(ctx context.Context, rows uint64, pipeline int) (float64, error) {
	lookup, err := d.PrepareContext(ctx, d.lookup)
	if err != nil {
		return 0, err
	}
	defer lookup.Close()
	missing := func() string { return load.Item(rows + rand.Uint64N(rows)) }
	ask := func() error {
		if pipeline > 1 {
			return d.askPipelined(ctx, pipeline, missing)
		}
		if err := lookup.QueryRowContext(ctx, missing()).Scan(new(int)); !errors.Is(err, sql.ErrNoRows) {
			return fmt.Errorf("a missing id was found, or its query failed: %w", err)
		}
		return nil
	}
	var queries atomic.Int64
	run := func(duration time.Duration) error {
		var running errgroup.Group
		for range clients {
			running.Go(func() (err error) {
				for began := time.Now(); time.Since(began) < duration && err == nil; queries.Add(int64(pipeline)) {
					err = ask()
				}
				return err
			})
		}
		return running.Wait()
	}
	if err := run(runTime / 3); err != nil { // opens the connections
		return 0, err
	}
	queries.Store(0)
	before := d.cpuTime()
	err = run(runTime)
	return float64(queries.Load()) / (d.cpuTime() - before).Seconds(), err
}

func (d *database) askPipelined(ctx context.Context, queries int, id func() string) error {
	conn, err := d.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	var batch pgx.Batch
	for range queries {
		batch.Queue(d.lookup, id())
	}
	return conn.Raw(func(driver any) error { return driver.(*stdlib.Conn).Conn().SendBatch(ctx, &batch).Close() })
}
