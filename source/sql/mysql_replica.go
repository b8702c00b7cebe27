package sql

import (
	"context"
	"slices"
)

const (
	mysqlReplicaVariablesSQL = `
		SHOW GLOBAL VARIABLES WHERE Value NOT IN ('', 'OFF')
		AND Variable_name IN ('read_only', 'innodb_read_only', 'wsrep_on', 'group_replication_group_name')`
	mariaReplicaPositionSQL = `SHOW GLOBAL VARIABLES WHERE Variable_name = 'gtid_slave_pos' AND Value <> ''`
)

// SignOfReplica says why writes may be under way on another server, or returns "" for a primary.
func (c *MySQLConn) SignOfReplica(ctx context.Context) (string, error) {
	rows, err := c.Query(ctx, mysqlReplicaVariablesSQL)
	if err != nil {
		return "", err
	}
	if len(rows) > 0 {
		return rows[0][0] + " is set, which marks a replica or a cluster's member", nil
	}
	// These are the statements of MariaDB, of MySQL, and of MySQL before 8.0.22.
	for _, statement := range []string{"SHOW ALL SLAVES STATUS", "SHOW REPLICA STATUS", "SHOW SLAVE STATUS"} {
		rows, err = c.Query(ctx, statement)
		if !IsMySQLError(err, MySQLSyntaxError) {
			break
		}
	}
	if IsMySQLError(err, MySQLNoPrivilege) {
		return c.indirectSignOfReplica(ctx)
	}
	if len(rows) > 0 {
		return "it is a replica", nil
	}
	return "", err
}

// indirectSignOfReplica is for a login that may not see the replication status.
func (c *MySQLConn) indirectSignOfReplica(ctx context.Context) (string, error) {
	processes, err := c.Processes(ctx)
	if err != nil {
		return "", err
	}
	position, err := c.Query(ctx, mariaReplicaPositionSQL)
	isReplicating := func(p MySQLProcess) bool { return p.User == "system user" && p.Command != "Daemon" }
	if len(position) > 0 || slices.ContainsFunc(processes, isReplicating) {
		return "it is or was a replica (a login with REPLICA MONITOR could tell which)", nil
	}
	return "", err
}
