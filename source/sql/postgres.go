package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/source/stream"
)

const (
	pgApplication = "weir rebuild"
	pgNoPrivilege = "42501"

	// A followed table is checked for a subscription of its own, so those of other tables can be passed over.
	pgReplicaSQL = `
		SELECT 'it is a standby' WHERE pg_is_in_recovery()
		UNION ALL
		SELECT 'the database subscribes to another' FROM pg_subscription s JOIN pg_database d ON d.oid = s.subdbid
		WHERE d.datname = current_database() AND NOT $1::bool`

	// Every transaction locks its own virtual id from BEGIN on, before it has written,
	// and any login can see that. Vacuum, pg_dump and other rebuilds insert nothing.
	pgOpenSQL = `
		SELECT l.virtualxid, concat('pid ', a.pid, ', user ', a.usename, ', application ' || nullif(a.application_name, ''),
			CASE WHEN a.backend_xid IS NULL THEN ', no writes yet' END)
		FROM pg_locks l JOIN pg_stat_activity a USING (pid)
		WHERE l.locktype = 'virtualxid' AND l.mode = 'ExclusiveLock' AND l.granted
			AND a.datname = current_database() AND a.pid <> pg_backend_pid()
			AND (a.backend_xid IS NOT NULL OR NOT $1::bool AND a.usesysid IS NOT NULL
				AND a.application_name NOT IN ('pg_dump', '` + pgApplication + `')
				AND a.pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum))`

	pgPreparedSQL = `
		SELECT transaction, concat('prepared as ', quote_literal(gid), ', user ', owner)
		FROM pg_prepared_xacts WHERE database = current_database()`

	// Only READ COMMITTED takes the query's snapshot after its locks. To an earlier
	// snapshot, a table that TRUNCATE or ALTER TABLE has since rewritten looks empty.
	// With row_security off, a query that a policy would filter fails instead.
	pgBeginSQL = `BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY; SET LOCAL row_security = off; SET LOCAL DateStyle = ISO`

	// Pgpool can be set to spread even one transaction over several servers. It sends a statement that starts like this to the primary.
	pgpoolPrimaryHint = "/*NO LOAD BALANCE*/ "
)

// postgresSession is the connection on which the checks and the query run.
type postgresSession struct {
	conn *pgconn.PgConn
	spec Spec
}

// ReadPostgres adds the keys that a query on PostgreSQL returns.
func ReadPostgres(ctx context.Context, spec Spec, out *stream.Stream) error {
	config, err := PostgresConfig(spec.URL, pgApplication)
	if err != nil {
		return err
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer ClosePostgres(ctx, conn)
	p := postgresSession{conn, spec}
	if err := p.refuseReplica(ctx); err != nil {
		return err
	}
	if err := p.decideFolding(ctx, out); err != nil {
		return err
	}
	// Prepared transactions come second, as an open one may turn into one.
	err = awaitTransactions(ctx, spec, out, p.lister(pgOpenSQL, strconv.AppendBool(nil, spec.awaitsOnlyWriters())), p.lister(pgPreparedSQL))
	if err != nil {
		return err
	}
	out.Enter(stream.PhaseReading)
	err = p.readQuery(ctx, out)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Routine == "check_enable_rls" {
		return fmt.Errorf("row-level security could hide rows, so use a login with BYPASSRLS: %w", err)
	}
	return err
}

// ClosePostgres gives pgx time to cancel an interrupted query, which it does in the background.
func ClosePostgres(ctx context.Context, conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	_ = conn.Close(ctx)
	select {
	case <-conn.CleanupDone():
	case <-ctx.Done():
	}
}

func (p postgresSession) query(ctx context.Context, sql string, args ...[]byte) ([][][]byte, error) {
	result := p.conn.ExecParams(ctx, sql, args, nil, nil, nil).Read()
	return result.Rows, result.Err
}

func (p postgresSession) refuseReplica(ctx context.Context) error {
	if p.spec.IsCurrent {
		return nil
	}
	rows, err := p.query(ctx, pgReplicaSQL, strconv.AppendBool(nil, p.spec.IsFollowed))
	if err != nil {
		return fmt.Errorf("checking for a replica, which --source-is-current skips: %w", err)
	}
	if len(rows) > 0 {
		return stream.ErrReplica(string(rows[0][0]))
	}
	return nil
}

func (p postgresSession) lister(sql string, args ...[]byte) transactionLister {
	return func(ctx context.Context) (map[string]string, error) {
		rows, err := p.query(ctx, sql, args...)
		if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == pgNoPrivilege {
			if p.spec.IsCurrent {
				return nil, nil
			}
			return nil, errCannotSee("SELECT on pg_locks, pg_stat_activity, pg_stat_progress_vacuum and pg_prepared_xacts", err)
		}
		open := map[string]string{}
		for _, row := range rows {
			open[string(row[0])] = string(row[1])
		}
		return open, err
	}
}

func (p postgresSession) readQuery(ctx context.Context, out *stream.Stream) error {
	if err := p.conn.Exec(ctx, pgBeginSQL).Close(); err != nil {
		return err
	}
	// A pooler may have given this transaction to another server than the first check's.
	if err := p.refuseReplica(ctx); err != nil {
		return err
	}
	var hint string
	if !p.spec.IsCurrent {
		hint = pgpoolPrimaryHint
	}
	key, err := DescribePostgres(ctx, p.conn, hint+p.spec.Query, p.spec.Column)
	if err != nil {
		return err
	}
	// A plan lists a table's partitions before it locks them. If it then waits for a transaction that moves rows
	// into a new partition, it misses those rows. So a first plan takes the locks, and the query's own need not wait.
	if _, err := p.query(ctx, hint+"EXPLAIN (COSTS OFF) "+p.spec.Query); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows := p.conn.ExecParams(ctx, hint+p.spec.Query, nil, nil, nil, key.formats)
	for out.Err == nil && rows.NextRow() {
		value := rows.Values()[key.index]
		if value == nil {
			out.Summary.Nulls++
			continue
		}
		out.Add(value)
		key.AddForms(out, value)
	}
	if out.Err != nil {
		cancel() // or Close would read all the remaining rows
	}
	_, err = rows.Close()
	return cmp.Or(out.Err, err)
}
