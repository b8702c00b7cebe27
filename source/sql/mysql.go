package sql

import (
	"bufio"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/weir/weir/source/stream"
)

// mysqlSession holds on to one connection, because settings and warnings belong to
// a connection, and a pool could run the query on another.
type mysqlSession struct {
	conn *sql.Conn
	id   string
	spec Spec
}

// CheckMySQLURL reports what is wrong with a mysql:// URL, without connecting.
func CheckMySQLURL(rawURL string) error {
	_, err := mysqlConfig(rawURL)
	return err
}

func mysqlConfig(rawURL string) (*mysql.Config, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return nil, stream.ErrBadURL
	}
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, stream.ErrBadURL
	}
	config := mysql.NewConfig()
	password, _ := u.User.Password()
	config.User, config.Passwd = u.User.Username(), cmp.Or(password, os.Getenv("MYSQL_PWD"))
	config.Net, config.Addr, config.DBName = "tcp", u.Host, strings.TrimPrefix(u.Path, "/")
	config.TLSConfig, config.Timeout, config.Logger = "preferred", connectTimeout, &mysql.NopLogger{}
	config.DialFunc = dialBuffered
	for name := range options {
		value := options.Get(name)
		switch {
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

// bufferedConn saves system calls, as the driver reads 4 KiB at a time.
type bufferedConn struct {
	net.Conn
	in *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.in.Read(p) }

func dialBuffered(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return bufferedConn{conn, bufio.NewReaderSize(conn, 256<<10)}, nil
}

// ReadMySQL adds the keys that a query on MySQL or MariaDB returns.
func ReadMySQL(ctx context.Context, spec Spec, out *stream.Stream) error {
	config, err := mysqlConfig(spec.URL)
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
	m.conn, err = db.Conn(ctx)
	if err != nil {
		return err
	}
	defer m.conn.Close()
	if err := m.prepare(ctx, out); err != nil {
		return err
	}
	out.Enter(stream.PhaseReading)
	if err := m.readQuery(ctx, out); err != nil {
		// The driver only hangs up, which a server that is not yet sending rows does not notice.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
		defer cancel()
		_, _ = db.ExecContext(ctx, "KILL QUERY "+m.id)
		return err
	}
	return m.refuseWarnings(ctx)
}

// prepare sets the session up, and returns once the query may run.
func (m *mysqlSession) prepare(ctx context.Context, out *stream.Stream) error {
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
	return m.awaitTransactions(ctx, out)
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
	values, targets := make([]sql.RawBytes, len(names)), make([]any, len(names))
	for i := range values {
		targets[i] = &values[i]
	}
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

const maxDisplayWidth = 255

// zeroFilled holds the name and type of each ZEROFILL column. Some drivers give an application
// the leading zeros of such a column, so they may be part of its keys. Our driver drops them,
// and does not say which columns had any, so they are looked up in the schema.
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
		digits, _, _ = strings.Cut(digits, ")")
		width, _ := strconv.Atoi(digits)
		width = min(width, maxDisplayWidth)
		if strings.Contains(text, strings.ToLower(column[0])) && !slices.Contains(widths, width) {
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
