package sql

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/source/stream"
)

const (
	// A transaction gets its trx_id only with its first write, so it is known by its connection and start.
	mysqlOpenSQL = `
		SELECT trx_mysql_thread_id, trx_started, trx_id, trx_is_read_only, trx_rows_modified
		FROM information_schema.innodb_trx`

	// A query counts only while it waits for a table, as it may then be the first step of a transaction
	// that goes on to write. The text of a statement may hold a secret, so it stays on the server.
	mysqlStatementsSQL = `
		SELECT id, CRC32(info), state FROM information_schema.processlist
		WHERE id <> CONNECTION_ID() AND info IS NOT NULL AND time >= %d
			AND (state LIKE 'Waiting for%%' OR LOWER(LEFT(info, 1000)) NOT REGEXP '^([[:space:](]|/[*][^*]*[*]/)*(select|show|with|do)[^a-z]')`
)

// awaitTransactions returns once the transactions that may hold earlier keys have ended.
func (m *mysqlSession) awaitTransactions(ctx context.Context, out *stream.Stream) error {
	if err := m.begin(ctx, mysqlBeginSQL); err != nil {
		return err
	}
	// Each kind can turn into the next. A statement opens a transaction, which may leave its connection as a prepared XA one.
	listers := []transactionLister{m.statementLister(), m.lister(false), m.lister(true)}
	if m.spec.awaitsOnlyWriters() {
		listers = listers[1:]
	}
	return awaitTransactions(ctx, m.spec, out, listers...)
}

// statementLister lists the running statements that may write. InnoDB does not know of one that is for
// another engine, or that still waits for a lock such as mysqldump's or FLUSH TABLES WITH READ LOCK.
func (m *mysqlSession) statementLister() transactionLister {
	var firstListed time.Time
	return func(ctx context.Context) (map[string]string, error) {
		// A connection may run the same text again and again, so a statement is also known by its age, in whole seconds.
		leastAge := 0
		if !firstListed.IsZero() {
			leastAge = int(time.Since(firstListed).Seconds()) - 1
		}
		rows, err := m.Query(ctx, fmt.Sprintf(mysqlStatementsSQL, leastAge))
		if firstListed.IsZero() {
			firstListed = time.Now()
		}
		running := map[string]string{}
		for _, row := range rows {
			running[row[0]+" "+row[1]] = fmt.Sprintf("connection %s, in the state %q", row[0], row[2])
		}
		return running, err
	}
}

// lister lists the transactions that have a connection or, if detached is set, those
// that have none, which are prepared XA transactions.
//
// innodb_trx is a cache, which stays as it is for as long as anyone keeps reading it.
// So we open a transaction of our own, and trust only a list that shows it.
func (m *mysqlSession) lister(detached bool) transactionLister {
	hasBegun := detached // the first lister's transaction serves both
	return func(ctx context.Context) (map[string]string, error) {
		if !hasBegun {
			if err := m.begin(ctx, mysqlBeginListedSQL); err != nil {
				return nil, err
			}
			hasBegun = true
		}
		rows, err := m.Query(ctx, mysqlOpenSQL)
		switch {
		case IsMySQLError(err, MySQLNoPrivilege) && m.spec.IsCurrent:
			return nil, nil
		case IsMySQLError(err, MySQLNoPrivilege):
			return nil, errCannotSee("PROCESS", err)
		case err != nil:
			return nil, err
		case !slices.ContainsFunc(rows, func(row []string) bool { return row[0] == m.id }):
			return nil, errStaleList
		}
		return m.awaited(rows, detached), nil
	}
}

// awaited picks the transactions to wait for from the rows of mysqlOpenSQL.
func (m *mysqlSession) awaited(rows [][]string, detached bool) map[string]string {
	open := map[string]string{}
	for _, row := range rows {
		connection, started, id, isReadOnly, hasWritten := row[0], row[1], row[2], row[3] == "1", row[4] != "0"
		switch {
		case isReadOnly, detached != (connection == "0"), !hasWritten && (detached || m.spec.awaitsOnlyWriters()):
			continue
		case detached:
			open[id] = fmt.Sprintf("id %s, which XA RECOVER may show", id)
		case hasWritten:
			open[connection+" "+started] = fmt.Sprintf("connection %s, since %s", connection, started)
		default:
			open[connection+" "+started] = fmt.Sprintf("connection %s, since %s, no writes yet", connection, started)
		}
	}
	return open
}
