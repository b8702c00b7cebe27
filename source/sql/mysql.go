package sql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/source/stream"
)

// mysqlSession is the connection on which the checks and the query run.
type mysqlSession struct {
	*MySQLConn
	id   string // of the connection, on the server that has the current transaction
	spec Spec
	// collationUnknown means that the query could not be examined without being run.
	collationUnknown bool
}

// ReadMySQL adds the keys that a query on MySQL or MariaDB returns.
func ReadMySQL(ctx context.Context, spec Spec, out *stream.Stream) error {
	config, err := MySQLConfig(spec.URL)
	if err != nil {
		return err
	}
	conn, err := ConnectMySQL(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close()
	m := &mysqlSession{MySQLConn: conn, spec: spec}
	if err := m.decideFolding(ctx, out); err != nil {
		return err
	}
	if err := m.awaitTransactions(ctx, out); err != nil {
		return err
	}
	out.Enter(stream.PhaseReading)
	if err := m.readQuery(ctx, out); err != nil {
		// The driver only hangs up, which a server that is not yet sending rows does not notice.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
		defer cancel()
		_, _ = m.db.ExecContext(ctx, "KILL QUERY "+m.id)
		return err
	}
	return m.refuseWarnings(ctx)
}

const (
	mysqlBeginSQL = "START TRANSACTION READ ONLY"
	// InnoDB lists a transaction only once it has a snapshot.
	mysqlBeginListedSQL = mysqlBeginSQL + ", WITH CONSISTENT SNAPSHOT"
)

// begin replaces the transaction with a new one, and refuses a replica.
// A proxy keeps a transaction on one server, but may give the next to another.
func (m *mysqlSession) begin(ctx context.Context, statement string) error {
	if err := m.Exec(ctx, statement); err != nil {
		return err
	}
	var id uint64
	if err := m.conn.QueryRowContext(ctx, "SELECT CONNECTION_ID() LIMIT 1").Scan(&id); err != nil {
		return err
	}
	m.id = strconv.FormatUint(id, 10)
	if m.spec.IsCurrent {
		return nil
	}
	sign, err := m.SignOfReplica(ctx)
	if sign != "" {
		return stream.ErrReplica(sign)
	}
	return err
}

// DisplayWidth returns the 5 of a MySQL type such as "int(5) unsigned zerofill".
func DisplayWidth(columnType string) int {
	const widest = 255
	_, digits, _ := strings.Cut(columnType, "(")
	digits, _, _ = strings.Cut(digits, ")")
	width, _ := strconv.Atoi(digits)
	return min(width, widest)
}

// zeroFilled holds the name and type of each ZEROFILL column. Some drivers give an application
// the leading zeros of such a column, so they may be part of its keys. Our driver drops them,
// and does not say which columns had any, so they are looked up in the schema.
type zeroFilled [][]string

// zeroFilledColumns looks in the tables and views whose names occur in the query.
func (m *mysqlSession) zeroFilledColumns(ctx context.Context) (zeroFilled, error) {
	return m.Query(ctx, `SELECT column_name, column_type FROM information_schema.columns
		WHERE INSTR(LOWER(?), LOWER(table_name)) AND column_type LIKE '%int(%zerofill'
			AND table_schema NOT IN ('information_schema', 'performance_schema', 'sys')`, m.spec.Query)
}

// widths returns the display widths of the columns that the key may come from.
func (columns zeroFilled) widths(query, key string) (widths []int) {
	text := strings.ToLower(query + " " + key)
	for _, column := range columns {
		width := DisplayWidth(column[1])
		if strings.Contains(text, strings.ToLower(column[0])) && !slices.Contains(widths, width) {
			widths = append(widths, width)
		}
	}
	return widths
}

// refuseWarnings fails after a warning, which is all that some limits give when they cut a result or a value short.
func (m *mysqlSession) refuseWarnings(ctx context.Context) error {
	const deprecatedSyntax, deprecatedFeature = "1287", "1681"
	warnings, err := m.Query(ctx, "SHOW WARNINGS")
	for _, warning := range warnings {
		if level, code := warning[0], warning[1]; level != "Note" && code != deprecatedSyntax && code != deprecatedFeature {
			return fmt.Errorf("the query's result may be incomplete, so change it to run without this warning: %s", warning[2])
		}
	}
	return err
}
