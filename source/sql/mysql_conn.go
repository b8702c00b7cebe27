package sql

import (
	"bufio"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/weir/weir/source/stream"
)

// CheckMySQLURL reports what is wrong with a mysql:// URL, without connecting.
func CheckMySQLURL(rawURL string) error {
	_, err := MySQLConfig(rawURL)
	return err
}

// MySQLConfig says how to connect to a mysql:// URL.
func MySQLConfig(rawURL string) (*mysql.Config, error) {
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
	config.Net, config.Addr = "tcp", net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), cmp.Or(u.Port(), "3306"))
	config.DBName = strings.TrimPrefix(u.Path, "/")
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

// MySQLConn holds on to one connection, because settings and warnings belong to
// a connection, and a pool could run the next statement on another.
type MySQLConn struct {
	db   *sql.DB
	conn *sql.Conn
}

// ConnectMySQL opens a read-only connection. It overrides the settings that
// would change a result without a word, whether they are server-wide or come from init_connect.
func ConnectMySQL(ctx context.Context, config *mysql.Config) (*MySQLConn, error) {
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	c := &MySQLConn{db: sql.OpenDB(connector)}
	c.conn, err = c.db.Conn(ctx)
	if err == nil {
		err = c.Exec(ctx,
			"SET NAMES utf8mb4 COLLATE utf8mb4_general_ci",
			"SET SESSION sql_select_limit = 18446744073709551615, net_write_timeout = 600, autocommit = 1",
			"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close hangs up.
func (c *MySQLConn) Close() {
	if c.conn != nil {
		_ = c.conn.Close()
	}
	_ = c.db.Close()
}

// Exec runs statements in turn, until one fails.
func (c *MySQLConn) Exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := c.conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// Query returns a small result as text.
func (c *MySQLConn) Query(ctx context.Context, statement string, args ...any) (table [][]string, err error) {
	rows, err := c.conn.QueryContext(ctx, statement, args...)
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

// MySQLProcess is what one of the server's other connections is doing.
type MySQLProcess struct {
	ID, User, Command, State string
	// Statement is the start of its text, which may hold a secret. It is "" between statements.
	Statement string
	// Age is in whole seconds. On MySQL it is negative if the session has set its clock forward.
	Age time.Duration
}

const mysqlProcessesSQL = "SHOW PROCESSLIST"

// Processes lists the connections that the login may see. It avoids information_schema.processlist,
// which fails on MySQL whenever anyone's statement has a binary literal.
func (c *MySQLConn) Processes(ctx context.Context) ([]MySQLProcess, error) {
	rows, err := c.Query(ctx, mysqlProcessesSQL)
	var processes []MySQLProcess
	for _, row := range rows {
		if len(row) < 8 {
			return nil, errors.New("the answer to " + mysqlProcessesSQL + " is not MySQL's")
		}
		seconds, _ := strconv.Atoi(row[5]) // 0 for NULL
		if row[7] != mysqlProcessesSQL {
			processes = append(processes, MySQLProcess{
				ID: row[0], User: row[1], Command: row[4], Age: time.Duration(seconds) * time.Second, State: row[6], Statement: row[7],
			})
		}
	}
	return processes, err
}

// Error numbers that MySQL and MariaDB share.
const (
	MySQLSyntaxError = 1064
	MySQLNoPrivilege = 1227
)

// IsMySQLError reports whether the server gave an error with that number.
func IsMySQLError(err error, number uint16) bool {
	mysqlErr, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && mysqlErr.Number == number
}
