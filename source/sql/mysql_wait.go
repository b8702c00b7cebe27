package sql

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/weir/weir/source/stream"
)

const (
	mysqlSyntaxError = 1064
	mysqlNoPrivilege = 1227

	// A transaction gets its trx_id only with its first write, so it is known by its connection and start.
	mysqlOpenSQL = `
		SELECT trx_mysql_thread_id, trx_started, trx_id, trx_is_read_only, trx_rows_modified
		FROM information_schema.innodb_trx`
	mysqlReplicaVariablesSQL = `
		SHOW GLOBAL VARIABLES WHERE Value NOT IN ('', 'OFF')
		AND Variable_name IN ('read_only', 'innodb_read_only', 'wsrep_on', 'group_replication_group_name')`
	mysqlReplicaThreadsSQL = `
		SELECT 1 FROM information_schema.processlist WHERE user = 'system user' AND command <> 'Daemon'`
	mariaReplicaPositionSQL = `SHOW GLOBAL VARIABLES WHERE Variable_name = 'gtid_slave_pos' AND Value <> ''`
)

func isMySQLError(err error, number uint16) bool {
	mysqlErr, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && mysqlErr.Number == number
}

// refuseReplica fails if writes may be under way on another server.
func (m *mysqlSession) refuseReplica(ctx context.Context) error {
	rows, err := m.query(ctx, mysqlReplicaVariablesSQL)
	if err != nil {
		return err
	}
	if len(rows) > 0 {
		return stream.ErrReplica(rows[0][0] + " is set, which marks a replica or a cluster's member")
	}
	// These are the statements of MariaDB, of MySQL, and of MySQL before 8.0.22.
	for _, statement := range []string{"SHOW ALL SLAVES STATUS", "SHOW REPLICA STATUS", "SHOW SLAVE STATUS"} {
		rows, err = m.query(ctx, statement)
		if !isMySQLError(err, mysqlSyntaxError) {
			break
		}
	}
	if isMySQLError(err, mysqlNoPrivilege) {
		return m.refuseSignsOfReplica(ctx)
	}
	if len(rows) > 0 {
		return stream.ErrReplica("it is a replica")
	}
	return err
}

// refuseSignsOfReplica looks for indirect evidence, for a login that may not see the replication status.
func (m *mysqlSession) refuseSignsOfReplica(ctx context.Context) error {
	for _, statement := range []string{mysqlReplicaThreadsSQL, mariaReplicaPositionSQL} {
		rows, err := m.query(ctx, statement)
		if err != nil {
			return err
		}
		if len(rows) > 0 {
			return stream.ErrReplica("it is or was a replica (a login with REPLICA MONITOR could tell which)")
		}
	}
	return nil
}

// awaitTransactions returns once the transactions that may hold earlier keys have ended.
func (m *mysqlSession) awaitTransactions(ctx context.Context, out *stream.Stream) error {
	// Prepared XA transactions come second, as an open one may leave its connection and turn into one.
	err := awaitTransactions(ctx, m.spec, out, m.lister(false), m.lister(true))
	if err == nil {
		_, err = m.conn.ExecContext(ctx, "ROLLBACK")
	}
	return err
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
			if _, err := m.conn.ExecContext(ctx, "START TRANSACTION READ ONLY, WITH CONSISTENT SNAPSHOT"); err != nil {
				return nil, err
			}
			hasBegun = true
		}
		rows, err := m.query(ctx, mysqlOpenSQL)
		switch {
		case isMySQLError(err, mysqlNoPrivilege) && m.spec.IsCurrent:
			return nil, nil
		case isMySQLError(err, mysqlNoPrivilege):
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
