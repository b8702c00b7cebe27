package follow

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"github.com/weir/weir/source/sql"
)

// mysqlDatabase follows MySQL or MariaDB through its binary log.
//
// The server writes a transaction to that log whole, before its rows become visible, and a change
// to a schema before it lets go of the table. So a fence needs only the position of the log's end:
// whatever could hide a row comes in the stream ahead of that position, and causes a doubt there.
//
// The server keeps no log for weir, but for the file that weir is reading, and no commit waits for it.
type mysqlDatabase struct {
	config *driver.Config // without a default schema, so that a login with no rights yet can be told which it needs
	schema string

	// subscribe sets the rest.
	server mysqlServer
	fences *sql.MySQLConn
	// lock is a named lock that the fences' connection holds. Another connection sees it only on the same server.
	lock       string
	firstFile  uint64 // the number of the file in which the stream began
	dump       *binlogDump
	decoder    *binlogDecoder
	received   atomic.Uint64 // the position that the stream has reached
	visibility mysqlVisibility

	goal      uint64 // where the log ended at goalSince
	goalSince time.Time
}

func newMySQL(spec Spec) (database, error) {
	config, err := sql.MySQLConfig(spec.URL)
	if err != nil {
		return nil, err
	}
	m := &mysqlDatabase{config: config, schema: config.DBName}
	config.DBName = ""
	return m, nil
}

// connect opens a connection that does not queue for long behind a change to a table, and that shows definitions in one style.
func (m *mysqlDatabase) connect(ctx context.Context) (*sql.MySQLConn, mysqlServer, error) {
	conn, err := sql.ConnectMySQL(ctx, m.config)
	if err != nil {
		return nil, mysqlServer{}, err
	}
	server, err := describeMySQL(ctx, conn)
	if err == nil {
		err = conn.Exec(ctx, "SET SESSION lock_wait_timeout = 1, sql_mode = '', sql_quote_show_create = 1")
	}
	if err != nil {
		conn.Close()
		return nil, server, err
	}
	return conn, server, nil
}

func (m *mysqlDatabase) subscribe(ctx context.Context, tables []*Table) (position uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	m.fences, m.server, err = m.connect(ctx)
	if err != nil {
		return 0, err
	}
	m.lock = "weir_" + strings.ToLower(rand.Text())
	if err := m.fences.Exec(ctx, "DO GET_LOCK('"+m.lock+"', 0)"); err != nil {
		return 0, err
	}
	start, err := m.server.logEnd(ctx, m.fences)
	if err != nil {
		return 0, err
	}
	m.firstFile, err = fileNumber(start.file)
	if err != nil {
		return 0, err
	}
	m.dump, err = dialBinlog(ctx, m.config, m.server)
	if err != nil {
		return 0, err
	}
	if err := m.dump.requireLock(m.lock); err != nil {
		return 0, err
	}
	m.decoder = newBinlogDecoder(tables, &m.visibility, start)
	m.received.Store(start.offset)
	return start.offset, m.dump.start(start, false)
}

func (m *mysqlDatabase) receive(ctx context.Context, into *backlog) error {
	defer context.AfterFunc(ctx, m.dump.close)()
	m.decoder.add = func(t *Table, transaction uint64, key []byte, spelling spelling) error {
		return into.add(ctx, t, transaction, key, spelling)
	}
	for {
		event, err := m.dump.next()
		if err != nil {
			return err
		}
		isPlaced, err := m.decoder.decode(event)
		if err != nil {
			return err
		}
		if !isPlaced {
			continue
		}
		position, err := m.position(m.decoder.at)
		if err != nil {
			return err
		}
		m.received.Store(position)
		into.reach(position)
	}
}

// A binlogPosition is a place in the binary log, which is a series of files such as binlog.000007.
type binlogPosition struct {
	file   string
	offset uint64
}

func fileNumber(file string) (uint64, error) {
	return strconv.ParseUint(file[strings.LastIndexByte(file, '.')+1:], 10, 64)
}

var errLogReset = errors.New("the binary log was reset")

// position packs a file and an offset into one number. A file holds whole transactions, so it may be far longer than 4 GiB.
func (m *mysqlDatabase) position(at binlogPosition) (uint64, error) {
	const offsetBits = 44
	number, err := fileNumber(at.file)
	switch {
	case err != nil:
		return 0, err
	case number < m.firstFile:
		return 0, errLogReset
	case number-m.firstFile > math.MaxUint64>>offsetBits || at.offset>>offsetBits != 0:
		return 0, errors.New("the binary log has gone further than one stream can count")
	}
	return (number-m.firstFile)<<offsetBits | at.offset, nil
}

// mysqlFenceCost is an estimate, as the server does not time a SHOW, and its work is always the same.
const mysqlFenceCost = 30 * time.Microsecond

func (m *mysqlDatabase) locate(ctx context.Context) (checkpoint, error) {
	received := m.received.Load()
	end, err := m.server.logEnd(ctx, m.fences)
	if err != nil {
		return checkpoint{}, err
	}
	position, err := m.position(end)
	if err != nil {
		return checkpoint{}, err
	}
	// After RESET MASTER the server may go on waiting at the old position, with no error.
	if position < received {
		return checkpoint{}, errLogReset
	}
	return checkpoint{position: position, hasEnded: m.visibility.hasEnded, cost: mysqlFenceCost}, nil
}

// hurry has nothing to do, as the server sends its log unasked.
func (m *mysqlDatabase) hurry(context.Context, uint64) error { return nil }

// mysqlMaxLag is how far behind the stream may fall. The server purges no file from the one that it is sending on.
const mysqlMaxLag = 10 * time.Minute

func (m *mysqlDatabase) acknowledge(ctx context.Context, position uint64) error {
	end, err := m.locate(ctx)
	switch {
	case err != nil:
		return err
	case position >= m.goal:
		m.goal, m.goalSince = end.position, time.Now()
	case time.Since(m.goalSince) > mysqlMaxLag:
		return &Problem{Cause: fmt.Sprintf("weir gave up its stream, which was over %v behind the database", mysqlMaxLag)}
	}
	return m.visibility.update(ctx, m.fences)
}

func (m *mysqlDatabase) close() {
	if m.dump != nil {
		m.dump.close()
	}
	if m.decoder != nil {
		m.decoder.close()
	}
	if m.fences != nil {
		m.fences.Close()
	}
}
