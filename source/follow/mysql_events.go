package follow

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
)

// binlogDecoder picks the keys out of the binary log's events, and keeps track of their position.
type binlogDecoder struct {
	tables     []*Table
	visibility *mysqlVisibility
	add        func(t *Table, transaction uint64, key []byte, _ spelling) error

	at binlogPosition // just after the last event

	parser *replication.BinlogParser
	// The events inside a compressed transaction have no checksums, so they have a parser of their own.
	payloadParser *replication.BinlogParser
	inflater      *zstd.Decoder

	kind replication.EventType // of the event that is being parsed
	xid  string                // of the XA transaction that is being read
}

var (
	errMalformedEvent = errors.New("the binary log has an event that weir cannot read")
	errStatementWrite = errors.New("a write was logged as a statement, by a session whose binlog_format is not ROW")
	errIncident       = errors.New("the server could not log some changes")
)

func newBinlogDecoder(tables []*Table, visibility *mysqlVisibility, start binlogPosition) *binlogDecoder {
	d := &binlogDecoder{tables: tables, visibility: visibility, at: start}
	d.parser, d.payloadParser = d.newParser(), d.newParser()
	return d
}

// newParser leaves rows to the decoder, which skips other tables and other columns.
func (d *binlogDecoder) newParser() *replication.BinlogParser {
	parser := replication.NewBinlogParser()
	parser.SetRowsEventDecodeFunc(d.decodeRows)
	parser.SetTableMapOptionalMetaDecodeFunc(func([]byte) error { return nil })
	return parser
}

func (d *binlogDecoder) close() {
	if d.inflater != nil {
		d.inflater.Close()
	}
}

// decode takes the stream's next event. It reports whether the server said where that event ends.
func (d *binlogDecoder) decode(event []byte) (isPlaced bool, err error) {
	defer func() {
		if cause := recover(); cause != nil { // the library trusts the lengths in an event
			err = fmt.Errorf("%w: %v", errMalformedEvent, cause)
		}
	}()
	var header replication.EventHeader
	if err := header.Decode(event); err != nil {
		return false, err
	}
	switch header.EventType {
	case replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2:
		return false, nil
	case replication.ROTATE_EVENT:
		return d.rotate(header, event)
	case replication.FORMAT_DESCRIPTION_EVENT:
		err = d.setFormat(event)
	case replication.TRANSACTION_PAYLOAD_EVENT:
		err = d.unpack(event[replication.EventHeaderSize:])
	default:
		err = d.interpret(d.parser, header, event)
	}
	d.at.offset = nextOffset(d.at.offset, header)
	return header.LogPos != 0, err
}

// nextOffset returns where an event ends. Its header has only the low 32 bits of that, or 0
// for none. The sizes of the events give the rest, although the server leaves a few events out.
func nextOffset(offset uint64, header replication.EventHeader) uint64 {
	estimate := offset + uint64(header.EventSize)
	if header.LogPos == 0 {
		return estimate
	}
	return estimate + uint64(int32(header.LogPos-uint32(estimate)))
}

// rotate moves to the next file. Each file ends with such an event, and the server makes up another as it opens one.
func (d *binlogDecoder) rotate(header replication.EventHeader, event []byte) (isPlaced bool, _ error) {
	if header.Flags&replication.LOG_EVENT_ARTIFICIAL_F != 0 {
		const offsetSize = 8
		if !bytes.HasPrefix(event[replication.EventHeaderSize+offsetSize:], []byte(d.at.file)) { // a checksum may follow
			return false, errLogReset
		}
		return false, nil
	}
	parsed, err := d.parser.Parse(event)
	if err != nil {
		return false, err
	}
	next := parsed.Event.(*replication.RotateEvent)
	d.at = binlogPosition{file: string(next.NextLogName), offset: next.Position}
	return true, nil
}

// setFormat gives each parser a copy of the event, as they keep parts of it.
func (d *binlogDecoder) setFormat(event []byte) error {
	unchecked := bytes.Clone(event)
	unchecked[len(event)-replication.BinlogChecksumLength-1] = byte(replication.BINLOG_CHECKSUM_ALG_OFF)
	_, err := d.parser.Parse(bytes.Clone(event))
	_, payloadErr := d.payloadParser.Parse(unchecked)
	return cmp.Or(err, payloadErr)
}

// interpret takes an event that may be part of a transaction.
func (d *binlogDecoder) interpret(parser *replication.BinlogParser, header replication.EventHeader, event []byte) error {
	d.kind = header.EventType
	switch header.EventType {
	case replication.TABLE_MAP_EVENT:
		_, err := parser.Parse(bytes.Clone(event)) // which it keeps until the statement ends
		return err
	case replication.WRITE_ROWS_EVENTv1, replication.WRITE_ROWS_EVENTv2, replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1,
		replication.UPDATE_ROWS_EVENTv1, replication.UPDATE_ROWS_EVENTv2, replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1,
		replication.DELETE_ROWS_EVENTv1, replication.DELETE_ROWS_EVENTv2, replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1,
		replication.PARTIAL_UPDATE_ROWS_EVENT:
		_, err := parser.Parse(event) // which calls decodeRows
		return err
	case replication.QUERY_EVENT, replication.MARIADB_QUERY_COMPRESSED_EVENT:
		parsed, err := parser.Parse(event)
		if err != nil {
			return err
		}
		d.interpretStatement(string(parsed.Event.(*replication.QueryEvent).Query))
	case replication.XID_EVENT:
		d.visibility.commit()
	case replication.XA_PREPARE_LOG_EVENT:
		if isOnePhase := event[replication.EventHeaderSize] != 0; isOnePhase {
			d.visibility.commit()
		} else {
			d.visibility.prepare(d.xid)
		}
	case replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT:
		// These come before a statement, which decides.
	case replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT, replication.EXECUTE_LOAD_QUERY_EVENT:
		d.doubtAll(errStatementWrite)
	case replication.INCIDENT_EVENT:
		d.doubtAll(errIncident)
	case replication.GTID_EVENT, replication.ANONYMOUS_GTID_EVENT, replication.GTID_TAGGED_LOG_EVENT, replication.PREVIOUS_GTIDS_EVENT,
		replication.STOP_EVENT, replication.ROWS_QUERY_EVENT, replication.MARIADB_ANNOTATE_ROWS_EVENT, replication.MARIADB_GTID_EVENT,
		replication.MARIADB_GTID_LIST_EVENT, replication.MARIADB_BINLOG_CHECKPOINT_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT:
		// These change no table.
	default:
		if header.Flags&replication.LOG_EVENT_IGNORABLE_F == 0 {
			d.doubtAll(fmt.Errorf("the binary log has an event of the unknown type %d", header.EventType))
		}
	}
	return nil
}

func (d *binlogDecoder) interpretStatement(statement string) {
	switch kind, xid := classify(statement); kind {
	case harmlessStatement:
	case endStatement:
		d.visibility.commit()
	case xaEndStatement:
		d.xid = xid
	case xaDecisionStatement:
		d.visibility.decide(xid)
	case schemaStatement:
		for _, t := range d.tables {
			if mayName(statement, t.Table) {
				t.doubt(errTableChanged)
			}
		}
	case writeStatement:
		d.doubtAll(errStatementWrite) // a trigger, a function or a view can hide the table's name
	}
}

func (d *binlogDecoder) doubtAll(cause error) {
	for _, t := range d.tables {
		t.doubt(cause)
	}
}

// unpack reads a transaction that MySQL has compressed. It takes one event at a
// time, where the library would inflate a whole bulk load in memory.
func (d *binlogDecoder) unpack(body []byte) error {
	payload, isCompressed := payloadOf(body)
	var events io.Reader = bytes.NewReader(payload)
	if isCompressed {
		if err := d.inflate(events); err != nil {
			return err
		}
		events = d.inflater
	}
	var event bytes.Buffer
	for {
		event.Reset()
		n, err := io.CopyN(&event, events, replication.EventHeaderSize)
		if n == 0 && errors.Is(err, io.EOF) {
			return nil
		}
		var header replication.EventHeader
		if err := cmp.Or(err, header.Decode(event.Bytes())); err != nil {
			return err
		}
		if _, err := io.CopyN(&event, events, int64(header.EventSize)-n); err != nil {
			return err
		}
		if err := d.interpret(d.payloadParser, header, event.Bytes()); err != nil {
			return err
		}
	}
}

func (d *binlogDecoder) inflate(compressed io.Reader) (err error) {
	if d.inflater != nil {
		return d.inflater.Reset(compressed)
	}
	d.inflater, err = zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1))
	return err
}

// payloadOf passes over a payload event's fields. Each has a type, a length and a value.
func payloadOf(body []byte) (payload []byte, isCompressed bool) {
	number := func() uint64 {
		value, _, n := mysql.LengthEncodedInt(body)
		body = body[max(n, 1):]
		return value
	}
	var size uint64
	for field := number(); field != replication.OTW_PAYLOAD_HEADER_END_MARK; field = number() {
		length := number()
		value, _, _ := mysql.LengthEncodedInt(body[:length])
		body = body[length:]
		switch field {
		case replication.OTW_PAYLOAD_SIZE_FIELD:
			size = value
		case replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD:
			isCompressed = value != replication.NONE
		}
	}
	return body[:size], isCompressed
}
