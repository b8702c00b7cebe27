package sql

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/weir/weir/source/stream"
)

var (
	// mysqlExact matches the collations that compare bytes. The other _bin ones ignore trailing spaces.
	mysqlExact = regexp.MustCompile(`^binary$|_(0900|nopad)_bin$`)
	// mysqlFolded matches the collations that equate nothing that the fold keeps apart. A test holds it to that.
	mysqlFolded = regexp.MustCompile(`_bin$|^(` +
		`(utf8|utf8mb3|utf8mb4|utf16|utf16le|utf32|ucs2)_(general|general_mysql500|unicode|unicode_520|tolower|0900|uca1400|` +
		`(uca1400_)?(croatian|czech|esperanto|latvian|polish|romanian|slovak|slovenian|spanish2?|swedish|turkish|vietnamese)|` +
		`(bg|bs|cs|eo|es|es_trad|et|gl|hr|is|mn_cyrl|pl|ro|ru|sk|sl|sr_latn|tr|vi)_0900)|` +
		`(ascii|cp1251|cp1257|cp850|cp852|cp866|greek|hebrew|koi8r)_general|latin1_(general|german1|spanish|swedish)|latin5_turkish|` +
		`(cp932|eucjpms|sjis|ujis)_japanese|euckr_korean|gb18030_(chinese|unicode_520)` +
		`)(_nopad)?(_a[is])?_c[is]$`)
)

// isMySQLText takes the driver's name for a type. That of MariaDB's UUID is CHAR.
func isMySQLText(typeName string) bool {
	return slices.Contains([]string{"CHAR", "VARCHAR", "ENUM", "SET"}, typeName) || strings.HasSuffix(typeName, "TEXT")
}

// decideFolding makes the filter fold if the key's collation calls for it.
func (m *mysqlSession) decideFolding(ctx context.Context, out *stream.Stream) error {
	// Without the inner limit the server may run a query that has one row. MariaDB refuses that form of a WITH.
	query := asSubquery(m.spec.Query)
	collation, err := m.keyCollation(ctx, "("+query+" LIMIT 0)")
	if IsMySQLError(err, MySQLSyntaxError) {
		collation, err = m.keyCollation(ctx, query)
	}
	if _, isRefusal := errors.AsType[*mysql.MySQLError](err); isRefusal {
		m.collationUnknown = true // a CALL, for one, cannot be a subquery
		return nil
	}
	switch {
	case err != nil || mysqlExact.MatchString(collation):
		return err
	case !mysqlFolded.MatchString(collation):
		return errTailored(collation, "COLLATE "+strings.Split(collation, "_")[0]+"_bin")
	}
	return out.Fold()
}

// keyCollation reads no row. A result's own description is no help, as it has the connection's collation.
func (m *mysqlSession) keyCollation(ctx context.Context, subquery string) (string, error) {
	noRows := " FROM " + subquery + " AS q LIMIT 0"
	rows, err := m.conn.QueryContext(ctx, "SELECT *"+noRows)
	if err != nil {
		return "", err
	}
	names, namesErr := rows.Columns()
	types, typesErr := rows.ColumnTypes()
	if err := errors.Join(namesErr, typesErr, rows.Close(), rows.Err()); err != nil {
		return "", err
	}
	column, err := keyColumn(names, m.spec.Column)
	if err != nil || !isMySQLText(types[column].DatabaseTypeName()) {
		return "binary", err
	}
	var collation string
	name := "`" + strings.ReplaceAll(names[column], "`", "``") + "`"
	err = m.conn.QueryRowContext(ctx, "SELECT COLLATION((SELECT "+name+noRows+"))").Scan(&collation)
	return collation, err
}
