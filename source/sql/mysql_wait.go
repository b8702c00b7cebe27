package sql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/source/stream"
)

// A transaction gets its trx_id only with its first write, so it is known by its connection and start.
const mysqlOpenSQL = `
	SELECT trx_mysql_thread_id, trx_started, trx_id, trx_is_read_only, trx_rows_modified
	FROM information_schema.innodb_trx`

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
		sinceFirst := time.Since(firstListed)
		processes, err := m.Processes(ctx)
		if firstListed.IsZero() {
			firstListed, sinceFirst = time.Now(), 0
		}
		running := map[string]string{}
		for _, p := range processes {
			if mayLeadToWrite(p) && p.Age.Abs()+2*time.Second > sinceFirst {
				running[p.ID+" "+p.Statement] = fmt.Sprintf("connection %s, in the state %q", p.ID, p.State)
			}
		}
		return running, err
	}
}

var mysqlReading = regexp.MustCompile(`^(?is:[\s(]|/\*.*?\*/)*(?i:select|show|with|do)\b`)

// mayLeadToWrite counts a query only while it waits for a table, as it may then be the first step of a transaction that goes on to write.
func mayLeadToWrite(p MySQLProcess) bool {
	return p.Statement != "" && (strings.HasPrefix(p.State, "Waiting for") || !mysqlReading.MatchString(p.Statement))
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
