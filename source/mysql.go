package source

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// mysqlSession is one connection, so that its settings and warnings are the query's.
type mysqlSession struct {
	conn *sql.Conn
	id   string
	spec Spec
}

func mysqlConfig(rawURL string) (*mysql.Config, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return nil, errBadURL
	}
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errBadURL
	}
	config := mysql.NewConfig()
	password, _ := u.User.Password()
	config.User, config.Passwd = u.User.Username(), cmp.Or(password, os.Getenv("MYSQL_PWD"))
	config.Net, config.Addr, config.DBName = "tcp", u.Host, strings.TrimPrefix(u.Path, "/")
	config.TLSConfig, config.Timeout, config.Logger = "preferred", connectTimeout, &mysql.NopLogger{}
	for name := range options {
		switch value := options.Get(name); {
		case name == "socket":
			config.Net, config.Addr = "unix", value
		case name == "tls" && slices.Contains([]string{"true", "false", "skip-verify", "preferred"}, value):
			config.TLSConfig = value
		default:
			return nil, errors.New("a mysql:// URL takes only the options socket=PATH and tls=true, false, skip-verify or preferred")
		}
	}
	return config, nil
}

func readMySQL(ctx context.Context, spec Spec, out *stream) error {
	config, err := mysqlConfig(spec.From)
	if err != nil {
		return err
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	m := &mysqlSession{spec: spec}
	if m.conn, err = db.Conn(ctx); err != nil {
		return err
	}
	defer m.conn.Close()
	if err := m.prepare(ctx, out); err != nil {
		return err
	}
	out.enter(PhaseReading)
	if err := m.stream(ctx, out); err != nil {
		// The driver only hangs up, which a server that is not yet sending rows does not notice.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
		defer cancel()
		_, _ = db.ExecContext(ctx, "KILL QUERY "+m.id)
		return err
	}
	return m.refuseWarnings(ctx)
}

// prepare sets the session up, and returns once the query may run.
func (m *mysqlSession) prepare(ctx context.Context, out *stream) error {
	var id uint64
	if err := m.conn.QueryRowContext(ctx, "SELECT CONNECTION_ID() LIMIT 1").Scan(&id); err != nil {
		return err
	}
	m.id = strconv.FormatUint(id, 10)
	for _, statement := range []string{
		// A server-wide sql_select_limit would cut the result short without a word.
		"SET SESSION sql_select_limit = 18446744073709551615, net_write_timeout = 600, autocommit = 1",
		"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
	} {
		if _, err := m.conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	if !m.spec.IsCurrent {
		if err := m.refuseReplica(ctx); err != nil {
			return err
		}
	}
	return m.await(ctx, out)
}

// query returns a small result as text.
func (m *mysqlSession) query(ctx context.Context, statement string, args ...any) (table [][]string, err error) {
	rows, err := m.conn.QueryContext(ctx, statement, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values, targets := scanTargets(len(names))
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		var row []string
		for _, value := range values {
			row = append(row, string(value))
		}
		table = append(table, row)
	}
	return table, rows.Err()
}

func scanTargets(n int) ([]sql.RawBytes, []any) {
	values, targets := make([]sql.RawBytes, n), make([]any, n)
	for i := range values {
		targets[i] = &values[i]
	}
	return values, targets
}

func (m *mysqlSession) stream(ctx context.Context, out *stream) error {
	padded, err := m.zeroFilledColumns(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows, err := m.conn.QueryContext(ctx, m.spec.Query)
	if err != nil {
		return err
	}
	defer rows.Close()
	defer cancel() // before Close, which would read all the remaining rows
	types, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	var names []string
	for _, t := range types {
		names = append(names, t.Name())
	}
	column, err := keyColumn(names, m.spec.Column)
	if err != nil {
		return err
	}
	addForms, err := mysqlForms(types[column], padded.widths(m.spec.Query, names[column]), out)
	if err != nil {
		return err
	}
	values, targets := scanTargets(len(names))
	for out.err == nil && rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if value := values[column]; value == nil {
			out.summary.Nulls++
		} else {
			out.add(value)
			addForms(value)
		}
	}
	if out.err == nil && rows.NextResultSet() {
		return errors.New("the query returns several results: join them with UNION ALL")
	}
	return cmp.Or(out.err, rows.Err())
}

// mysqlForms returns a function that adds the other readings of a column's value.
func mysqlForms(column *sql.ColumnType, zeroFillWidths []int, out *stream) (func(value []byte), error) {
	switch name := column.DatabaseTypeName(); {
	case slices.Contains([]string{"FLOAT", "DOUBLE", "BIT", "DATETIME", "TIMESTAMP", "TIME", "JSON", "GEOMETRY", "VECTOR"}, name):
		return nil, errAmbiguousType(column.Name(), name)
	case name == "DECIMAL":
		return func(value []byte) { addDecimalForms(out, value) }, nil
	case name == "BINARY":
		return func(value []byte) { out.addForm(bytes.TrimRight(value, "\x00"), value) }, nil
	case name == "CHAR": // padded under PAD_CHAR_TO_FULL_LENGTH
		return func(value []byte) { out.addForm(bytes.TrimRight(value, " "), value) }, nil
	case strings.HasPrefix(name, "UNSIGNED"):
		zeros, form := bytes.Repeat([]byte("0"), maxDisplayWidth), []byte(nil)
		return func(value []byte) {
			for _, width := range zeroFillWidths {
				form = append(append(form[:0], zeros[:max(0, width-len(value))]...), value...)
				out.addForm(form, value)
			}
		}, nil
	}
	return func([]byte) {}, nil
}

const maxDisplayWidth = 255

// zeroFilled holds the name and type of ZEROFILL columns. Some drivers show an
// application their zeros. Ours drops them, and does not say which columns had any.
type zeroFilled [][]string

// zeroFilledColumns looks in the tables and views whose names occur in the query.
func (m *mysqlSession) zeroFilledColumns(ctx context.Context) (zeroFilled, error) {
	return m.query(ctx, `SELECT column_name, column_type FROM information_schema.columns
		WHERE INSTR(LOWER(?), LOWER(table_name)) AND column_type LIKE '%int(%zerofill'
			AND table_schema NOT IN ('information_schema', 'performance_schema', 'sys')`, m.spec.Query)
}

// widths returns the display widths of the columns that the key may come from.
func (columns zeroFilled) widths(query, key string) (widths []int) {
	text := strings.ToLower(query + " " + key)
	for _, column := range columns {
		_, digits, _ := strings.Cut(column[1], "(")
		width, _ := strconv.Atoi(digits[:countDigits([]byte(digits))])
		if width = min(width, maxDisplayWidth); strings.Contains(text, strings.ToLower(column[0])) && !slices.Contains(widths, width) {
			widths = append(widths, width)
		}
	}
	return widths
}

// refuseWarnings fails after a warning, which is all that some limits give when they cut a result or a value short.
func (m *mysqlSession) refuseWarnings(ctx context.Context) error {
	const deprecatedSyntax, deprecatedFeature = "1287", "1681"
	warnings, err := m.query(ctx, "SHOW WARNINGS")
	for _, warning := range warnings {
		if level, code := warning[0], warning[1]; level != "Note" && code != deprecatedSyntax && code != deprecatedFeature {
			return fmt.Errorf("the query's result may be incomplete, so change it to run without this warning: %s", warning[2])
		}
	}
	return err
}
