package follow

import (
	"encoding/binary"
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

var (
	errRowMismatch = errors.New("a row in the binary log does not fit the table's definition")
	errKeyLeftOut  = errors.New("a row was logged without its key, by a session whose binlog_row_image is not FULL")
)

// decodeRows gives the rows of an event to each column that is followed in their table.
func (d *binlogDecoder) decodeRows(event *replication.RowsEvent, body []byte) error {
	start, err := event.DecodeHeader(body)
	if err != nil {
		return err
	}
	rows := body[start:]
	isCompressed := d.kind >= replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1
	for _, t := range d.tables {
		column := mysqlColumnOf(t.layout.Load())
		if column == nil || !column.isIn(event.Table) {
			continue
		}
		if isCompressed {
			rows, err = mysql.DecompressMariadbData(rows)
			if err != nil {
				return err
			}
			isCompressed = false
		}
		if err := d.addRows(t, column, event, rows); err != nil {
			return err
		}
	}
	return nil
}

// addRows fails only if the keys cannot be passed on. Rows that do not fit the column put their table in doubt.
func (d *binlogDecoder) addRows(t *Table, column *mysqlColumn, event *replication.RowsEvent, rows []byte) error {
	reader, err := newRowReader(event, column, d.kind == replication.PARTIAL_UPDATE_ROWS_EVENT, rows)
	if err != nil {
		t.doubt(err)
		return nil
	}
	var text []byte
	transaction, isDelete := d.visibility.current(), event.Type() == replication.EnumRowsEventTypeDelete
	for len(reader.data) > 0 {
		value, err := reader.next()
		switch {
		case err != nil:
			t.doubt(err)
			return nil
		case isDelete:
			t.deleted.Add(1)
		case value != nil:
			text = column.spell(text[:0], value)
			if err := d.add(t, transaction, text, column.forms); err != nil {
				return err
			}
		}
	}
	return nil
}

// littleEndian reads a number of up to eight bytes.
func littleEndian(b []byte) uint64 {
	var whole [8]byte
	copy(whole[:], b)
	return binary.LittleEndian.Uint64(whole[:])
}

// A rowReader finds one column in the rows of an event. It steps over the
// others, where the library would decode each of them and allocate for it.
//
// A row is one image or, for an update, an old and a new one:
//
//	| a bit for each logged column, set if it is null | the values of the others |
type rowReader struct {
	data []byte
	old  []rowField // nil unless the event is an update
	new  []rowField

	// The new image of a partial update starts with options, and may then have a bit for each JSON column.
	isPartial   bool
	jsonColumns int
}

// A rowField is a logged column. Its values have a fixed size, or start with a length.
type rowField struct {
	size, lengthSize int
	isKey            bool
}

func newRowReader(event *replication.RowsEvent, key *mysqlColumn, isPartial bool, data []byte) (rowReader, error) {
	table := event.Table
	if event.ColumnCount > table.ColumnCount || uint64(key.index) >= event.ColumnCount || table.ColumnType[key.index] != key.logType {
		return rowReader{}, errRowMismatch
	}
	isLogged := func(bitmap []byte, column int) bool { return bitmap[column/8]>>(column%8)&1 != 0 }
	oldColumns, newColumns := []byte(nil), event.ColumnBitmap1
	if event.ColumnBitmap2 != nil {
		oldColumns, newColumns = event.ColumnBitmap1, event.ColumnBitmap2
	}
	if event.Type() == replication.EnumRowsEventTypeInsert && !isLogged(newColumns, key.index) {
		return rowReader{}, errKeyLeftOut
	}
	r := rowReader{data: data, isPartial: isPartial, jsonColumns: int(table.JsonColumnCount())}
	for i := range int(event.ColumnCount) {
		field, ok := fieldOf(table.ColumnType[i], int(table.ColumnMeta[i]))
		field.isKey = i == key.index
		if !ok || field.isKey && field.size != key.size {
			return rowReader{}, errRowMismatch
		}
		if oldColumns != nil && isLogged(oldColumns, i) {
			r.old = append(r.old, field)
		}
		if isLogged(newColumns, i) {
			r.new = append(r.new, field)
		}
	}
	if len(r.old)+len(r.new) == 0 && len(data) > 0 {
		return rowReader{}, errRowMismatch
	}
	return r, nil
}

// fieldOf takes a column's type and its metadata, as a table map has them.
func fieldOf(logType byte, meta int) (_ rowField, ok bool) {
	fixed := func(size int) (rowField, bool) { return rowField{size: size}, true }
	upTo := func(longest int) (rowField, bool) { return rowField{lengthSize: 1 + min(1, longest>>8)}, true }
	high, low, fraction := meta>>8, meta&0xff, (meta+1)/2
	switch logType {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_YEAR:
		return fixed(1)
	case mysql.MYSQL_TYPE_SHORT:
		return fixed(2)
	case mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_TIME:
		return fixed(3)
	case mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_TIMESTAMP:
		return fixed(4)
	case mysql.MYSQL_TYPE_LONGLONG, mysql.MYSQL_TYPE_DOUBLE, mysql.MYSQL_TYPE_DATETIME:
		return fixed(8)
	case mysql.MYSQL_TYPE_TIME2:
		return fixed(3 + fraction)
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		return fixed(4 + fraction)
	case mysql.MYSQL_TYPE_DATETIME2:
		return fixed(5 + fraction)
	case mysql.MYSQL_TYPE_BIT:
		return fixed(high + min(1, low))
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		return rowField{size: decimalSize(high, low)}, high >= low
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_VAR_STRING:
		return upTo(meta)
	case mysql.MYSQL_TYPE_STRING:
		// The high byte is the real type, with two more bits of a CHAR's length folded into it.
		if high == int(mysql.MYSQL_TYPE_ENUM) || high == int(mysql.MYSQL_TYPE_SET) {
			return fixed(low)
		}
		return upTo(low | (^high&0x30)<<4)
	case mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_VECTOR:
		return rowField{lengthSize: meta}, meta >= 1 && meta <= 4
	}
	return rowField{}, false
}

// next returns a row's key as it is stored. That is nil if it is null, or if an update has left it out as unchanged.
func (r *rowReader) next() ([]byte, error) {
	if _, err := r.image(r.old); err != nil {
		return nil, err
	}
	if r.isPartial {
		const partialJSON = 1
		options, ok := r.take(1)
		if ok && options[0]&partialJSON != 0 {
			_, ok = r.take((r.jsonColumns + 7) / 8)
		}
		if !ok {
			return nil, errRowMismatch
		}
	}
	return r.image(r.new)
}

func (r *rowReader) image(fields []rowField) (key []byte, _ error) {
	nulls, ok := r.take((len(fields) + 7) / 8)
	if !ok {
		return nil, errRowMismatch
	}
	for i, field := range fields {
		if nulls[i/8]>>(i%8)&1 != 0 {
			continue
		}
		length, hasLength := r.take(field.lengthSize)
		value, hasValue := r.take(field.size + int(littleEndian(length)))
		if !hasLength || !hasValue {
			return nil, errRowMismatch
		}
		if field.isKey {
			key = value
		}
	}
	return key, nil
}

func (r *rowReader) take(n int) (_ []byte, ok bool) {
	if n < 0 || n > len(r.data) {
		return nil, false
	}
	taken := r.data[:n]
	r.data = r.data[n:]
	return taken, true
}
