package follow

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/source/sql"
)

// pgApplication is the name that weir's connections have in pg_stat_activity.
const pgApplication = "weir follow"

// postgres follows PostgreSQL through logical replication.
//
// It must do the server no harm. Its slot is temporary, so the server drops it with the
// connection, and drops the connection if weir falls silent. While weir is there, it gives
// the slot up if that holds back too much of the log, or if commits could wait for it.
type postgres struct {
	spec   Spec
	config *pgconn.Config

	// subscribe sets the rest.
	tables []*Table
	slot   string
	fences *pgFences

	replication *pgconn.PgConn
	sending     sync.Mutex // guards writes to replication
	confirmed   uint64     // the last position that was acknowledged
}

func newPostgres(spec Spec) (database, error) {
	config, err := sql.PostgresConfig(spec.URL, pgApplication)
	if err != nil {
		return nil, err
	}
	if config.ValidateConnect == nil && len(config.Fallbacks) > 0 { // of several hosts, only the primary will do
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	spec.Publication = cmp.Or(spec.Publication, DefaultPublication)
	return &postgres{spec: spec, config: config}, nil
}

func (p *postgres) connect(ctx context.Context, settings map[string]string) (*pgconn.PgConn, error) {
	config := p.config.Copy()
	maps.Copy(config.RuntimeParams, settings)
	return pgconn.ConnectConfig(ctx, config)
}

func (p *postgres) connectForReplication(ctx context.Context) (*pgconn.PgConn, error) {
	return p.connect(ctx, map[string]string{
		"replication": "database",
		// The stream spells values by these.
		"DateStyle": "ISO", "bytea_output": "hex",
		// A slot holds back the log from the moment that its creation begins, which waits for open writers.
		"lock_timeout": fmt.Sprint(max(1, p.spec.MaxWait.Milliseconds())), "statement_timeout": "0",
		"wal_sender_timeout": "10s", "idle_session_timeout": "10s",
	})
}

func (p *postgres) subscribe(ctx context.Context, tables []*Table) (position uint64, err error) {
	p.tables, p.slot = tables, "weir_"+strings.ToLower(rand.Text())
	conn, err := p.connect(ctx, pgFenceSettings)
	if err != nil {
		return 0, err
	}
	p.fences = &pgFences{conn: conn, tables: tables, publication: p.spec.Publication}
	if err := p.fences.prepare(ctx); err != nil {
		return 0, err
	}
	p.replication, err = p.connectForReplication(ctx)
	if err != nil {
		return 0, err
	}
	start, err := p.createSlot(ctx)
	if err != nil {
		return 0, err
	}
	p.confirmed = uint64(start)
	publications := strings.ReplaceAll(`"`+strings.ReplaceAll(p.spec.Publication, `"`, `""`)+`"`, `'`, `''`)
	// With streaming, a large transaction comes as it is written, and not in one long burst after its commit.
	err = pglogrepl.StartReplication(ctx, p.replication, p.slot, start, pglogrepl.StartReplicationOptions{
		PluginArgs: []string{"proto_version '2'", "streaming 'on'", "publication_names '" + publications + "'"},
	})
	if err != nil {
		return 0, err
	}
	return uint64(start), p.checkSlot(ctx, conn)
}

// createSlot waits for open writers. The slot holds back the log meanwhile, so it is watched from the start.
func (p *postgres) createSlot(ctx context.Context) (pglogrepl.LSN, error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	created := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if err := p.watchSlot(ctx, created); err != nil {
			giveUp(err)
		}
	})
	slot, err := pglogrepl.CreateReplicationSlot(ctx, p.replication, p.slot, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "NOEXPORT_SNAPSHOT"})
	close(created)
	watcher.Wait()
	if hasCode(err, pgLockNotAvailable) {
		return 0, fmt.Errorf("gave up after waiting %v for open transactions: end them, or raise max-wait", p.spec.MaxWait)
	}
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return 0, err
	}
	return pglogrepl.ParseLSN(slot.ConsistentPoint)
}

// watchSlot checks a slot until it has been created. At first it may not be listed.
func (p *postgres) watchSlot(ctx context.Context, created <-chan struct{}) error {
	for {
		select {
		case <-time.After(acknowledgeEvery):
		case <-created:
			return nil
		}
		asking, cancel := context.WithTimeout(ctx, answerTimeout)
		err := p.checkSlot(asking, p.fences.conn)
		cancel()
		if err != nil && !errors.Is(err, errOtherServer) {
			return err
		}
	}
}

func (p *postgres) locate(ctx context.Context) (checkpoint, error) { return p.fences.locate(ctx) }

// The server sends only the part of its log that it has flushed. That can stay short of a
// fence for seconds, with asynchronous commits or at the edge of a page. A commit flushes it.
const pgFlushSQL = `SELECT pg_logical_emit_message(true, 'weir', '') WHERE pg_current_wal_flush_lsn() < $1::pg_lsn`

func (p *postgres) hurry(ctx context.Context, position uint64) error {
	flush := p.fences.conn.ExecParams(ctx, pgFlushSQL, textArguments(pglogrepl.LSN(position).String()), nil, nil, nil).Read()
	return cmp.Or(flush.Err, p.sendStatus(0, true))
}

func (p *postgres) acknowledge(ctx context.Context, position uint64) error {
	return cmp.Or(p.sendStatus(position, false), p.checkSlot(ctx, p.fences.conn))
}

// sendStatus acknowledges a position, or repeats the last one if that is further.
func (p *postgres) sendStatus(position uint64, wantsReply bool) error {
	p.sending.Lock()
	defer p.sending.Unlock()
	p.confirmed = max(p.confirmed, position)
	status := pglogrepl.StandbyStatusUpdate{WALWritePosition: pglogrepl.LSN(p.confirmed), ReplyRequested: wantsReply}
	return pglogrepl.SendStandbyStatusUpdate(context.Background(), p.replication, status)
}

// heldLogFactor is how many times max_wal_size the slot may hold back. A slot moves only every
// 15 s or so, and never past an open transaction, so a busy server needs some room.
const heldLogFactor = 4

const pgSlotSQL = `
	SELECT json_build_object(
		'Held', (SELECT pg_current_wal_lsn() - restart_lsn FROM pg_replication_slots WHERE slot_name = $1),
		'MaxLogSize', pg_size_bytes(current_setting('max_wal_size')),
		'Standbys', current_setting('synchronous_standby_names'))`

// checkSlot fails unless the connection is to the stream's own server, and the stream does that no harm.
func (p *postgres) checkSlot(ctx context.Context, conn *pgconn.PgConn) error {
	var slot struct {
		Held       *int64
		MaxLogSize int64
		Standbys   string
	}
	switch err := queryJSON(ctx, conn, &slot, pgSlotSQL, p.slot); {
	case err != nil:
		return err
	case slot.Held == nil:
		return errOtherServer
	case *slot.Held > heldLogFactor*slot.MaxLogSize:
		return &Problem{Cause: fmt.Sprintf("weir gave up its slot, which held back %s of the database's log, over %d times max_wal_size",
			humanize.IBytes(uint64(*slot.Held)), heldLogFactor)}
	}
	return checkStandbys(slot.Standbys)
}

func checkStandbys(names string) error {
	if !strings.Contains(names, "*") && !strings.Contains(strings.ToLower(names), pgApplication) {
		return nil
	}
	return &Problem{
		Cause: "synchronous_standby_names would take weir for a synchronous standby, and make commits wait for it",
		Fix:   "ALTER SYSTEM SET synchronous_standby_names = 'the names of your standbys'; SELECT pg_reload_conf();",
	}
}

func (p *postgres) close() {
	if p.replication != nil {
		sql.ClosePostgres(context.Background(), p.replication)
	}
	if p.fences != nil {
		sql.ClosePostgres(context.Background(), p.fences.conn)
	}
}

// PostgreSQL's error codes.
const (
	pgNoPrivilege        = "42501"
	pgTooManyConnections = "53300"
	pgLockNotAvailable   = "55P03"
)

func hasCode(err error, code string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.Code == code
}

// queryJSON decodes the one value that a query returns. It leaves result alone if there is no row.
func queryJSON(ctx context.Context, conn *pgconn.PgConn, result any, query string, arguments ...string) error {
	answer := conn.ExecParams(ctx, query, textArguments(arguments...), nil, nil, nil).Read()
	if answer.Err != nil || len(answer.Rows) == 0 {
		return answer.Err
	}
	return json.Unmarshal(answer.Rows[0][0], result)
}

func textArguments(texts ...string) [][]byte {
	arguments := make([][]byte, len(texts))
	for i, text := range texts {
		arguments[i] = []byte(text)
	}
	return arguments
}
