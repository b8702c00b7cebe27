package follow

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOffsetsPast4GiB(t *testing.T) {
	const size, left = 1 << 27, 1000 // the server leaves some events out, and gives no position to others
	m := mysqlDatabase{firstFile: 999999}
	var offset, want, last uint64
	for i := range 100 {
		want += size + left
		header := replication.EventHeader{EventSize: size}
		if i < 10 || i > 60 {
			header.LogPos = uint32(want)
		}
		offset = nextOffset(offset, header)
		require.LessOrEqual(t, offset, want)
	}
	assert.Equal(t, want, offset)
	for _, at := range []binlogPosition{{"log.999999", 4}, {"log.999999", offset}, {"log.1000000", 4}} {
		position, err := m.position(at)
		require.NoError(t, err)
		assert.Greater(t, position, last)
		last = position
	}
	_, err := m.position(binlogPosition{"log.000001", 4})
	assert.ErrorIs(t, err, errLogReset)
}

func TestClassify(t *testing.T) {
	for want, statements := range map[statementKind][]string{
		harmlessStatement: {"BEGIN", "ROLLBACK TO `a`", "XA START X'61',X'',1", "analyze table t", "SET PASSWORD FOR a = 'b'", "DELETE FROM mysql.rds_sysinfo"},
		endStatement:      {"COMMIT", "ROLLBACK"},
		schemaStatement: {
			"/* insert */ -- insert\n # insert\n alter table t", "/*!40000 ALTER TABLE t DISABLE KEYS */", "CREATE VIEW v AS SELECT 1",
			"CREATE TABLE t (`select` int COMMENT 'what to select')", "TRUNCATE`t`",
		},
		writeStatement: {
			"", "/* create */ INSERT INTO t VALUES (1)", "/*M!100100 UPDATE t SET a = 1 */", "WITH c AS (SELECT 1) DELETE FROM t", "SELECT `f`(1)",
			"SET STATEMENT a = 1 FOR INSERT INTO t VALUES (1)", "ANALYZE UPDATE t SET a = 1", "CREATE OR REPLACE TABLE t(SELECT f(1))",
		},
	} {
		for _, statement := range statements {
			kind, _ := classify(statement)
			assert.Equal(t, want, kind, statement)
		}
	}
	for statement, want := range map[string]bool{
		"DROP TABLE shop.`Orders`": true, "DROP TABLE /*!50000orders*/": true, "DROP TABLE _orders_gho, orders2, reorders": false,
	} {
		assert.Equal(t, want, mayName(statement, "orders"), statement)
	}
	assert.True(t, mayName("DROP TABLE caf\xe9", "café"))
}

func TestAPreparedTransactionEndsWithItsDecision(t *testing.T) {
	var v mysqlVisibility
	v.prepare("pay")
	v.commit()
	require.True(t, v.sample())
	v.endUpTo(time.Now().Add(-time.Hour))
	assert.False(t, v.hasEnded(2))
	v.decide("pay")
	v.endUpTo(time.Now())
	assert.False(t, v.hasEnded(1))
	assert.True(t, v.hasEnded(2))
	v.sample()
	v.endUpTo(time.Now())
	assert.True(t, v.hasEnded(1))
	assert.False(t, v.hasEnded(v.current()))
	assert.False(t, v.sample())
}

func binlogEvent(kind replication.EventType, body []byte) []byte {
	event := make([]byte, replication.EventHeaderSize)
	event[4] = byte(kind)
	binary.LittleEndian.PutUint32(event[9:], uint32(len(event)+len(body)))
	return append(event, body...)
}

// startDecoder follows the second column of s.t, which has a VARCHAR and an INT, and has been told of that table.
func startDecoder(t *testing.T, keys *[]string) *binlogDecoder {
	tables := newTables([]Column{{Table: "t"}}, func() {})
	column, err := newMySQLColumn(mysqlDefinition{index: 1, dataType: "int"})
	require.NoError(t, err)
	column.schema, column.table = "s", "t"
	tables[0].inspect(func() (*layout, error) { return &layout{rows: column}, nil })
	d := newBinlogDecoder(tables, new(mysqlVisibility), binlogPosition{"log.000001", 4})
	t.Cleanup(d.close)
	d.add = func(_ *Table, _ uint64, key []byte, _ spelling) error {
		*keys = append(*keys, string(key))
		return nil
	}
	format := make([]byte, 250)
	copy(format[2:], "8.0.0-log")
	format[56] = replication.EventHeaderSize
	tableMap := append([]byte(tableOne+"\x01s\x00\x01t\x00"), 2, mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_LONG, 2, 9, 0, 3)
	for _, event := range [][]byte{binlogEvent(replication.FORMAT_DESCRIPTION_EVENT, format), binlogEvent(replication.TABLE_MAP_EVENT, tableMap)} {
		_, err := d.decode(event)
		require.NoError(t, err)
	}
	return d
}

const (
	tableOne = "\x01\x00\x00\x00\x00\x00" + "\x00\x00" // an id and flags
	twoRows  = tableOne + "\x02\x03" + "\x00\x01a\xfe\xff\xff\xff" + "\x01\x07\x00\x00\x00"
)

func TestEventsThatCauseDoubt(t *testing.T) {
	for cause, event := range map[string][]byte{
		"could not log":     binlogEvent(replication.INCIDENT_EVENT, nil),
		"as a statement":    binlogEvent(replication.EXECUTE_LOAD_QUERY_EVENT, nil),
		"unknown type 99":   binlogEvent(99, nil),
		"does not fit":      binlogEvent(replication.WRITE_ROWS_EVENTv1, []byte(twoRows[:len(twoRows)-1])),
		"without its key, ": binlogEvent(replication.WRITE_ROWS_EVENTv1, []byte(tableOne+"\x02\x01\x01")),
	} {
		var keys []string
		d := startDecoder(t, &keys)
		_, err := d.decode(binlogEvent(replication.WRITE_ROWS_EVENTv1, []byte(twoRows)))
		require.NoError(t, err)
		require.Equal(t, []string{"-2", "7"}, keys)
		_, err = d.decode(event)
		require.NoError(t, err)
		assert.ErrorContains(t, d.tables[0].Doubt(), cause)
	}
}

func FuzzBinlogEvent(f *testing.F) {
	inner := binlogEvent(replication.WRITE_ROWS_EVENTv1, []byte(twoRows))
	f.Add(byte(replication.WRITE_ROWS_EVENTv1), []byte(twoRows))
	f.Add(byte(replication.UPDATE_ROWS_EVENTv1), []byte(tableOne+"\x02\x00\x00\x00"))
	f.Add(byte(replication.TRANSACTION_PAYLOAD_EVENT), append([]byte{1, 1, byte(len(inner)), 0}, inner...))
	f.Add(byte(replication.QUERY_EVENT), append(make([]byte, 14), "/* a */ DROP TABLE t"...))
	f.Fuzz(func(t *testing.T, kind byte, body []byte) {
		var keys []string
		_, _ = startDecoder(t, &keys).decode(binlogEvent(replication.EventType(kind), body))
		for _, key := range keys {
			assert.Regexp(t, `^-?\d{1,10}$`, key)
		}
	})
}
