package follow

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/weir/weir/source/sql"
)

// mysqlDefinition is what the catalog says of the key's column.
type mysqlDefinition struct {
	name                 string
	index                int
	dataType, columnType string // such as "int", and "int(5) unsigned zerofill"
	length               int    // of a string, in characters
	precision, scale     int
	characters           []rune // for each byte, or nil if the text is UTF-8 or binary
	isPadded             bool   // a query returns CHAR with its trailing spaces
}

// mysqlColumn says where a table's keys are in the binary log, and how to spell them.
type mysqlColumn struct {
	schema, table string
	foldsNames    bool

	index   int
	logType byte
	size    int // of each value, or 0 if that varies
	// spell appends the text that a scan gives for a value. The log has the value as it is stored.
	spell func(text, stored []byte) []byte
	forms *sql.MySQLKey
}

// mysqlColumnOf returns nil for a table that has no layout.
func mysqlColumnOf(l *layout) *mysqlColumn {
	if l == nil {
		return nil
	}
	return l.rows.(*mysqlColumn)
}

func (c *mysqlColumn) isIn(table *replication.TableMapEvent) bool {
	if c.foldsNames {
		return strings.EqualFold(string(table.Table), c.table) && strings.EqualFold(string(table.Schema), c.schema)
	}
	return string(table.Table) == c.table && string(table.Schema) == c.schema
}

func newMySQLColumn(d mysqlDefinition) (*mysqlColumn, error) {
	c := &mysqlColumn{index: d.index}
	typeName, isZeroFilled := strings.ToUpper(d.dataType), strings.Contains(d.columnType, "zerofill")
	var zeroFillWidths []int
	integer := func(logType byte, size int) {
		c.logType, c.size, c.spell = logType, size, appendSigned
		if strings.Contains(d.columnType, "unsigned") {
			c.spell, typeName = appendUnsigned, "UNSIGNED "+typeName
		}
		if isZeroFilled {
			zeroFillWidths = []int{sql.DisplayWidth(d.columnType)}
		}
	}
	switch d.dataType {
	case "tinyint":
		integer(mysql.MYSQL_TYPE_TINY, 1)
	case "smallint":
		integer(mysql.MYSQL_TYPE_SHORT, 2)
	case "mediumint":
		integer(mysql.MYSQL_TYPE_INT24, 3)
	case "int":
		integer(mysql.MYSQL_TYPE_LONG, 4)
	case "bigint":
		integer(mysql.MYSQL_TYPE_LONGLONG, 8)
	case "decimal":
		c.logType, c.size = mysql.MYSQL_TYPE_NEWDECIMAL, decimalSize(d.precision, d.scale)
		c.spell = func(text, stored []byte) []byte {
			return appendDecimal(text, stored, d.precision, d.scale, isZeroFilled)
		}
	case "date":
		c.logType, c.size, c.spell = mysql.MYSQL_TYPE_DATE, 3, appendDate
	case "year":
		c.logType, c.size, c.spell = mysql.MYSQL_TYPE_YEAR, 1, appendYear
	case "char":
		c.logType, c.spell = mysql.MYSQL_TYPE_STRING, d.appendChar
	case "varchar", "varbinary":
		c.logType, c.spell = mysql.MYSQL_TYPE_VARCHAR, d.appendText
	case "tinytext", "text", "mediumtext", "longtext", "tinyblob", "blob", "mediumblob", "longblob":
		c.logType, c.spell = mysql.MYSQL_TYPE_BLOB, d.appendText
	case "binary":
		c.logType, c.spell = mysql.MYSQL_TYPE_STRING, d.appendBinary
	case "uuid":
		c.logType, c.spell = mysql.MYSQL_TYPE_STRING, appendUUID
	case "inet4":
		c.logType, c.spell = mysql.MYSQL_TYPE_STRING, appendInet4
	case "inet6":
		c.logType, c.spell = mysql.MYSQL_TYPE_STRING, appendInet6
	case "enum", "set":
		return nil, problemf("the key has the type %s, which the binary log holds only as a number", d.dataType)
	}
	var err error
	c.forms, err = sql.NewMySQLKey(d.name, typeName, zeroFillWidths)
	if err == nil && c.spell == nil {
		err = problemf("the key has the type %s, which weir cannot read in the binary log", d.dataType)
	}
	return c, err
}

func appendUnsigned(text, stored []byte) []byte {
	return strconv.AppendUint(text, littleEndian(stored), 10)
}

func appendSigned(text, stored []byte) []byte {
	unused := 64 - 8*len(stored)
	return strconv.AppendInt(text, int64(littleEndian(stored))<<unused>>unused, 10)
}

func appendDate(text, stored []byte) []byte {
	date := littleEndian(stored)
	return fmt.Appendf(text, "%04d-%02d-%02d", date>>9, date>>5&15, date&31)
}

func appendYear(text, stored []byte) []byte {
	if stored[0] == 0 {
		return append(text, '0')
	}
	return strconv.AppendInt(text, 1900+int64(stored[0]), 10)
}

// A DECIMAL is stored as groups of digits, each a big-endian number. They have nine digits,
// counted from the point, so the first and the last may be shorter.
const digitsPerGroup = 9

func digitsSize(digits int) int {
	return digits/digitsPerGroup*4 + (digits%digitsPerGroup+1)/2
}

func decimalSize(precision, scale int) int { return digitsSize(precision-scale) + digitsSize(scale) }

// appendDecimal undoes the marks of the sign: the first bit is flipped, and in a negative number so is every bit.
func appendDecimal(text, stored []byte, precision, scale int, isZeroFilled bool) []byte {
	var sign byte
	if stored[0]&0x80 == 0 {
		text, sign = append(text, '-'), 0xff
	}
	first := byte(0x80)
	group := func(digits int) {
		var n uint32
		for range digitsSize(digits) {
			n, first, stored = n<<8|uint32(stored[0]^sign^first), 0, stored[1:]
		}
		text = append(text, make([]byte, digits)...)
		for i := range digits {
			text[len(text)-1-i], n = '0'+byte(n%10), n/10
		}
	}
	start, whole := len(text), precision-scale
	group(whole % digitsPerGroup)
	for range whole / digitsPerGroup {
		group(digitsPerGroup)
	}
	if !isZeroFilled {
		text = append(text[:start], bytes.TrimLeft(text[start:], "0")...)
	}
	if len(text) == start {
		text = append(text, '0')
	}
	if scale > 0 {
		text = append(text, '.')
	}
	for range scale / digitsPerGroup {
		group(digitsPerGroup)
	}
	group(scale % digitsPerGroup)
	return text
}

func (d mysqlDefinition) appendText(text, stored []byte) []byte {
	if d.characters == nil {
		return append(text, stored...)
	}
	for _, b := range stored {
		text = utf8.AppendRune(text, d.characters[b])
	}
	return text
}

// The log drops the padding of a CHAR, of a BINARY, and of MariaDB's types that are stored as BINARY.

func (d mysqlDefinition) appendChar(text, stored []byte) []byte {
	start := len(text)
	text = d.appendText(text, stored)
	if d.isPadded {
		for range d.length - utf8.RuneCount(text[start:]) {
			text = append(text, ' ')
		}
	}
	return text
}

func (d mysqlDefinition) appendBinary(text, stored []byte) []byte {
	return append(append(text, stored...), make([]byte, max(0, d.length-len(stored)))...)
}

func appendUUID(text, stored []byte) []byte {
	var id [16]byte
	copy(id[:], stored)
	for i, part := range [][]byte{id[:4], id[4:6], id[6:8], id[8:10], id[10:]} {
		if i > 0 {
			text = append(text, '-')
		}
		text = hex.AppendEncode(text, part)
	}
	return text
}

func appendInet4(text, stored []byte) []byte {
	var address [4]byte
	copy(address[:], stored)
	return netip.AddrFrom4(address).AppendTo(text)
}

// appendInet6 differs from the standard form as MariaDB does. It shortens even one group of zeros, and writes ::1.2.3.4.
func appendInet6(text, stored []byte) []byte {
	var address [16]byte
	copy(address[:], stored)
	const groups = 8
	group := func(i int) uint64 { return uint64(binary.BigEndian.Uint16(address[2*i:])) }
	gap, gapLength := -1, 0 // the first of the longest runs of zeros
	for i, run := 0, 0; i < groups; i++ {
		run++
		if group(i) != 0 {
			run = 0
		}
		if run > gapLength {
			gap, gapLength = i+1-run, run
		}
	}
	switch {
	case gap == 0 && gapLength == 6:
		return appendInet4(append(text, "::"...), address[12:])
	case gap == 0 && gapLength == 5 && group(5) == 0xffff:
		return appendInet4(append(text, "::ffff:"...), address[12:])
	}
	for i := 0; i < groups; i++ {
		if i == gap {
			text, i = append(text, "::"...), i+gapLength-1
			continue
		}
		if i > 0 && i != gap+gapLength {
			text = append(text, ':')
		}
		text = strconv.AppendUint(text, group(i), 16)
	}
	return text
}
