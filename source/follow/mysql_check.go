package follow

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/weir/weir/source/sql"
)

func (m *mysqlDatabase) survey(ctx context.Context, tables []*Table) error {
	conn, server, err := m.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	var serverErr error
	if m.lock == "" {
		serverErr = errors.Join(server.checkSettings(ctx, conn), m.checkAccess(ctx, conn, server))
	} else if err := m.checkStream(ctx, conn, server); err != nil {
		return err
	}
	inspector := mysqlInspector{conn: conn, server: server, schema: m.schema}
	for _, t := range tables {
		t.inspect(func() (*layout, error) { return inspector.inspect(ctx, t.Column) })
	}
	return serverErr
}

// checkStream fails unless the connection is to the stream's own server, and that can still be followed.
func (m *mysqlDatabase) checkStream(ctx context.Context, conn *sql.MySQLConn, server mysqlServer) error {
	holders, err := conn.Query(ctx, lockHolderSQL(m.lock))
	if err != nil {
		return err
	}
	if len(holders) == 0 {
		return errOtherServer
	}
	return server.checkSettings(ctx, conn)
}

// mysqlServer is what a connection has learned of its server.
type mysqlServer struct {
	isMariaDB    bool
	major, minor int
	id           uint32
	account      string // the login's, quoted for SQL
	isEncrypted  bool   // the connection is
	isLogging    bool
	logFormat    string
	foldsNames   bool // the names of tables ignore letter case
	padsChar     bool // CHAR is returned with its trailing spaces
}

const mysqlServerSQL = `
	SELECT VERSION(), @@server_id, CURRENT_USER(), @@log_bin, @@GLOBAL.binlog_format, @@lower_case_table_names, @@sql_mode`

func describeMySQL(ctx context.Context, conn *sql.MySQLConn) (mysqlServer, error) {
	rows, err := conn.Query(ctx, mysqlServerSQL)
	if err != nil {
		return mysqlServer{}, err
	}
	cipher, err := conn.Query(ctx, "SHOW SESSION STATUS LIKE 'Ssl_cipher'")
	if err != nil {
		return mysqlServer{}, err
	}
	row := rows[0]
	at := strings.LastIndexByte(row[2], '@')
	s := mysqlServer{
		isMariaDB:   strings.Contains(row[0], "MariaDB"),
		account:     quoteMySQL(row[2][:max(at, 0)]) + "@" + quoteMySQL(row[2][at+1:]),
		isEncrypted: len(cipher) > 0 && cipher[0][1] != "",
		isLogging:   row[3] == "1",
		logFormat:   row[4],
		foldsNames:  row[5] != "0",
		padsChar:    strings.Contains(row[6], "PAD_CHAR_TO_FULL_LENGTH"),
	}
	_, versionErr := fmt.Sscanf(row[0], "%d.%d", &s.major, &s.minor)
	_, idErr := fmt.Sscan(row[1], &s.id)
	return s, errors.Join(versionErr, idErr)
}

func quoteMySQL(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func (s mysqlServer) isAtLeast(major, minor int) bool {
	return s.major > major || s.major == major && s.minor >= minor
}

var errNoLog = &Problem{Cause: "the binary log is off", Fix: "put log_bin under [mysqld] in the server's option file, and restart it"}

// logEnd is the fence. MySQL's set of executed GTIDs would not do, as it can trail the rows that are visible.
func (s mysqlServer) logEnd(ctx context.Context, conn *sql.MySQLConn) (binlogPosition, error) {
	statement := "SHOW MASTER STATUS"
	if !s.isMariaDB && s.isAtLeast(8, 2) {
		statement = "SHOW BINARY LOG STATUS"
	}
	rows, err := conn.Query(ctx, statement)
	switch {
	case err != nil:
		return binlogPosition{}, err
	case len(rows) == 0:
		return binlogPosition{}, errNoLog
	case rows[0][2] != "" || rows[0][3] != "":
		// A change to a table is filtered by its session's default schema, so no filter is safe.
		return binlogPosition{}, &Problem{
			Cause: "the binary log leaves some schemas out",
			Fix:   "remove binlog_do_db and binlog_ignore_db from the server's option file, and restart it",
		}
	}
	offset, err := strconv.ParseUint(rows[0][1], 10, 64)
	return binlogPosition{file: rows[0][0], offset: offset}, err
}

// checkSettings returns all that is wrong with the server, so that one restart can mend it.
func (s mysqlServer) checkSettings(ctx context.Context, conn *sql.MySQLConn) error {
	if s.isMariaDB && !s.isAtLeast(10, 5) || !s.isAtLeast(8, 0) {
		return &Problem{Cause: "following needs MySQL 8 or MariaDB 10.5, or later"}
	}
	var problems []error
	report := func(cause, fix string) { problems = append(problems, &Problem{Cause: cause, Fix: fix}) }
	set, comment := "SET PERSIST ", " --"
	if s.isMariaDB {
		set, comment = "SET GLOBAL ", " -- put it in the option file too, and"
	}
	if !s.isLogging {
		problems = append(problems, errNoLog)
	}
	if s.logFormat != "ROW" {
		report("binlog_format is "+s.logFormat, set+"binlog_format = 'ROW';"+comment+" have the writers reconnect")
	}
	if s.id == 0 {
		report("server_id is 0, so the server sends its log to nobody", set+"server_id = 1;")
	}
	sign, err := conn.SignOfReplica(ctx)
	if sign != "" {
		report("the server may lack recent writes, as "+sign+", so the URL must lead to the primary", "")
	}
	return errors.Join(append(problems, err)...)
}

// checkAccess tries all that a stream does, and names the privileges that the login lacks for it.
func (m *mysqlDatabase) checkAccess(ctx context.Context, conn *sql.MySQLConn, server mysqlServer) error {
	var problems []error
	var missing []string
	need := func(privilege string, err error) {
		dumpErr, isFromDump := errors.AsType[*mysql.MyError](err)
		switch {
		case sql.IsMySQLError(err, sql.MySQLNoPrivilege),
			isFromDump && (dumpErr.Code == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR || dumpErr.Code == mysql.ER_ACCESS_DENIED_ERROR):
			missing = append(missing, privilege)
		case !errors.Is(err, errNoLog): // which checkSettings reports
			problems = append(problems, err)
		}
	}
	need("PROCESS", conn.Exec(ctx, "SELECT 1 FROM information_schema.innodb_trx LIMIT 1"))
	monitor := "REPLICATION CLIENT"
	if server.isMariaDB {
		monitor = "BINLOG MONITOR"
		need("SLAVE MONITOR", conn.Exec(ctx, "SHOW ALL SLAVES STATUS"))
	}
	end, err := server.logEnd(ctx, conn)
	need(monitor, err)
	dumpErr := m.tryDump(ctx, server, end)
	// With no position to start from, the dump fails in any case. The server checks the privilege first.
	if refusal, ok := errors.AsType[*mysql.MyError](dumpErr); !ok || err == nil || refusal.Code != mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		need("REPLICATION SLAVE", dumpErr)
	}
	if len(missing) > 0 {
		problems = append(problems, &Problem{
			Cause: "the login lacks privileges that following needs",
			Fix:   fmt.Sprintf("GRANT %s ON *.* TO %s;", strings.Join(missing, ", "), server.account),
		})
	}
	return errors.Join(problems...)
}

func (m *mysqlDatabase) tryDump(ctx context.Context, server mysqlServer, from binlogPosition) error {
	dump, err := dialBinlog(ctx, m.config, server)
	if err != nil {
		return err
	}
	defer dump.close()
	if err := dump.start(from, true); err != nil {
		return err
	}
	_, err = dump.next()
	return err
}
