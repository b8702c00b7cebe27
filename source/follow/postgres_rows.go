package follow

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weir/weir/source/sql"
)

// pgRows says where a table's keys are in PostgreSQL's stream.
type pgRows struct {
	table, column string   // the table's name is quoted, and the column's is not
	relations     []uint32 // the table and its descendants, sorted
	key           sql.PostgresKey
	fingerprint   string
}

// pgRowsOf returns nil for a table that has no layout.
func pgRowsOf(l *layout) *pgRows {
	if l == nil {
		return nil
	}
	return l.rows.(*pgRows)
}

// AddForms implements spelling.
func (r *pgRows) AddForms(out sql.FormAdder, value []byte) { r.key.AddForms(out, value) }

// receive reads from the connection's own buffer, as pgconn's methods
// would watch ctx anew for every row, and allow no status to be sent meanwhile.
func (p *postgres) receive(ctx context.Context, into *backlog) error {
	defer context.AfterFunc(ctx, func() { _ = p.replication.Conn().SetDeadline(time.Now()) })()
	decoder := pgDecoder{tables: p.tables, backlog: into, columns: map[uint32]pgColumns{noTransaction: {}}}
	for {
		message, err := p.replication.Frontend().Receive()
		switch message := message.(type) {
		case *pgproto3.CopyData:
			err = p.receiveData(ctx, &decoder, message.Data)
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(message)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = errors.New("the server is shutting down")
		}
		if err != nil {
			return err
		}
	}
}

func (p *postgres) receiveData(ctx context.Context, decoder *pgDecoder, data []byte) error {
	switch data[0] {
	case pglogrepl.XLogDataByteID:
		change, err := pglogrepl.ParseXLogData(data[1:])
		if err != nil {
			return err
		}
		return decoder.decode(ctx, change.WALData)
	case pglogrepl.PrimaryKeepaliveMessageByteID:
		// This is how the stream passes the log of other tables and databases.
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		if err != nil {
			return err
		}
		decoder.backlog.reach(uint64(keepalive.ServerWALEnd))
		if keepalive.ReplyRequested {
			return p.sendStatus(0, false)
		}
	}
	return nil
}

// pgColumns lists the names of each relation's columns, in the order of its rows.
type pgColumns map[uint32][]string

const noTransaction = 0

// pgDecoder picks the keys out of pgoutput's messages. It takes those of a transaction that
// is still open too, since a key too many is harmless and nothing then has to be held back.
type pgDecoder struct {
	tables  []*Table
	backlog *backlog

	transaction uint32
	open        uint32 // the transaction whose rows are coming before its commit, or noTransaction
	// An open transaction has descriptions of its own, as it may have altered a table.
	columns map[uint32]pgColumns
}

func (d *pgDecoder) decode(ctx context.Context, data []byte) error {
	message, err := pglogrepl.ParseV2(data, d.open != noTransaction)
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		d.transaction = m.Xid
	case *pglogrepl.CommitMessage:
		d.backlog.reach(uint64(m.TransactionEndLSN))
	case *pglogrepl.StreamStartMessageV2:
		d.transaction, d.open = m.Xid, m.Xid
		if d.columns[m.Xid] == nil {
			d.columns[m.Xid] = pgColumns{}
		}
	case *pglogrepl.StreamStopMessageV2:
		d.open = noTransaction
	case *pglogrepl.StreamCommitMessageV2:
		maps.Copy(d.columns[noTransaction], d.columns[m.Xid])
		delete(d.columns, m.Xid)
		d.backlog.reach(uint64(m.TransactionEndLSN))
	case *pglogrepl.StreamAbortMessageV2:
		if m.SubXid == m.Xid {
			delete(d.columns, m.Xid)
		}
	case *pglogrepl.RelationMessageV2:
		names := make([]string, len(m.Columns))
		for i, column := range m.Columns {
			names[i] = column.Name
		}
		d.columns[d.open][m.RelationID] = names
	case *pglogrepl.InsertMessageV2:
		err = d.addRow(ctx, m.RelationID, m.Tuple)
	case *pglogrepl.UpdateMessageV2:
		err = d.addRow(ctx, m.RelationID, m.NewTuple)
	}
	return err
}

func (d *pgDecoder) addRow(ctx context.Context, relation uint32, row *pglogrepl.TupleData) error {
	for _, t := range d.tables {
		rows := pgRowsOf(t.layout.Load())
		if rows == nil {
			continue
		}
		if _, belongs := slices.BinarySearch(rows.relations, relation); !belongs {
			continue
		}
		value, err := rows.keyOf(d.columns[d.open][relation], row)
		if err != nil {
			t.doubt(err)
		}
		if value == nil {
			continue
		}
		if err := d.backlog.add(ctx, t, uint64(d.transaction), value, rows); err != nil {
			return err
		}
	}
	return nil
}

// keyOf returns nil for a key that is null, or that is stored apart from its row and has not changed.
func (r *pgRows) keyOf(columns []string, row *pglogrepl.TupleData) ([]byte, error) {
	i := slices.Index(columns, r.column)
	if i < 0 || i >= len(row.Columns) {
		return nil, errors.New("a row came without its key")
	}
	value := row.Columns[i]
	switch {
	case value.DataType != pglogrepl.TupleDataTypeText:
		return nil, nil
	case len(value.Data) == 0:
		return []byte{}, nil
	case r.key.Type != pgtype.ByteaOID:
		return value.Data, nil
	}
	const prefix = `\x`
	decoded, err := hex.AppendDecode([]byte{}, value.Data[min(len(prefix), len(value.Data)):])
	if err != nil {
		return nil, fmt.Errorf("a row's key is not a bytea: %w", err)
	}
	return decoded, nil
}
