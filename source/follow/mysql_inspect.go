package follow

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/weir/weir/source/sql"
)

// mysqlInspector finds out whether the binary log would carry every key of a table.
type mysqlInspector struct {
	conn   *sql.MySQLConn
	server mysqlServer
	schema string // the URL's
}

func problemf(format string, arguments ...any) error {
	return &Problem{Cause: fmt.Sprintf(format, arguments...)}
}

func (i mysqlInspector) inspect(ctx context.Context, column Column) (*layout, error) {
	column.Schema = cmp.Or(column.Schema, i.schema)
	if column.Schema == "" {
		return nil, problemf("the URL names no database, so write the column as database.%s.%s", column.Table, column.Name)
	}
	table := quoteMySQL(column.Schema) + "." + quoteMySQL(column.Table)
	// A change to the table is in the log before it shows in the catalog. The query waits for its end, and keeps the next one off.
	defer func() { _ = i.conn.Exec(ctx, "ROLLBACK AND NO CHAIN NO RELEASE") }()
	err := i.conn.Exec(ctx, "START TRANSACTION", "SELECT 1 FROM "+table+" LIMIT 0")
	var definition [][]string
	if err == nil {
		definition, err = i.conn.Query(ctx, "SHOW CREATE TABLE "+table)
	}
	storageErr := i.checkStorage(ctx, column, table)
	switch {
	case sql.IsMySQLError(err, mysql.ER_NO_SUCH_TABLE), sql.IsMySQLError(err, mysql.ER_BAD_DB_ERROR):
		return nil, problemf("there is no table %s", table)
	case storageErr != nil:
		return nil, storageErr
	case sql.IsMySQLError(err, mysql.ER_TABLEACCESS_DENIED_ERROR), sql.IsMySQLError(err, mysql.ER_DBACCESS_DENIED_ERROR):
		return nil, &Problem{
			Cause: fmt.Sprintf("the login may not read %s, if there is such a table", table),
			Fix:   fmt.Sprintf("GRANT SELECT ON %s TO %s;", table, i.server.account),
		}
	case err != nil:
		return nil, err
	}
	key, err := i.findKey(ctx, column, table)
	if err != nil {
		return nil, err
	}
	if cascadesInto(definition[0][1], key.name) {
		return nil, problemf("%s.%s has a foreign key with ON UPDATE CASCADE, whose changes the binary log can leave out: "+
			"follow the column that it refers to", table, quoteMySQL(key.name))
	}
	rows, err := newMySQLColumn(key)
	if err != nil {
		return nil, err
	}
	rows.schema, rows.table, rows.foldsNames = column.Schema, column.Table, i.server.foldsNames
	return &layout{query: "SELECT " + quoteMySQL(key.name) + " FROM " + table, rows: rows}, nil
}

// checkStorage passes a table that the login cannot see.
func (i mysqlInspector) checkStorage(ctx context.Context, column Column, table string) error {
	rows, err := i.conn.Query(ctx,
		"SELECT table_type, engine FROM information_schema.tables WHERE table_schema = ? AND table_name = ?", column.Schema, column.Table)
	switch {
	case err != nil || len(rows) == 0:
		return err
	case strings.HasSuffix(rows[0][0], "VIEW"):
		return problemf("%s is a view, whose rows are not in the log", table)
	case rows[0][1] != "InnoDB":
		return &Problem{
			Cause: fmt.Sprintf("%s uses %s, whose rows can be visible before they are in the log", table, rows[0][1]),
			Fix:   "ALTER TABLE " + table + " ENGINE = InnoDB;",
		}
	}
	return nil
}

const mysqlColumnsSQL = `
	SELECT column_name, ordinal_position, data_type, column_type, generation_expression, character_set_name,
		character_maximum_length, numeric_precision, numeric_scale
	FROM information_schema.columns WHERE table_schema = ? AND table_name = ?`

func (i mysqlInspector) findKey(ctx context.Context, column Column, table string) (key mysqlDefinition, _ error) {
	rows, err := i.conn.Query(ctx, mysqlColumnsSQL, column.Schema, column.Table)
	if err != nil {
		return key, err
	}
	for _, row := range rows {
		// MariaDB marks two kinds of column with a comment. Their lengths cannot be told from a row.
		if strings.HasSuffix(row[3], "COMPRESSED*/") || strings.HasSuffix(row[3], ") /* mariadb-5.3 */") {
			return key, problemf("%s.%s has the type %s, which weir cannot read in the binary log", table, quoteMySQL(row[0]), row[3])
		}
	}
	found := slices.IndexFunc(rows, func(row []string) bool { return strings.EqualFold(row[0], column.Name) })
	if found < 0 {
		return key, problemf("%s has no column %q", table, column.Name)
	}
	row := rows[found]
	if row[4] != "" {
		return key, problemf("the key is a generated column of %s, which the binary log can leave out", table)
	}
	number := func(text string) int {
		n, _ := strconv.Atoi(text) // 0 for NULL
		return n
	}
	key = mysqlDefinition{
		name: row[0], index: number(row[1]) - 1, dataType: row[2], columnType: row[3],
		length: number(row[6]), precision: number(row[7]), scale: number(row[8]), isPadded: i.server.padsChar,
	}
	key.characters, err = i.characters(ctx, row[5])
	return key, err
}

// characters asks the server what it turns each byte of a character set into, as it would for a scan.
// It returns nil for bytes that need no conversion.
func (i mysqlInspector) characters(ctx context.Context, charset string) ([]rune, error) {
	if slices.Contains([]string{"", "binary", "ascii", "utf8", "utf8mb3", "utf8mb4"}, charset) {
		return nil, nil
	}
	widths, err := i.conn.Query(ctx, "SELECT 1 FROM information_schema.character_sets WHERE character_set_name = ? AND maxlen = 1", charset)
	if err != nil {
		return nil, err
	}
	unreadable := problemf("the key has the character set %s, which weir cannot read in the binary log: convert the column to utf8mb4", charset)
	if len(widths) == 0 {
		return nil, unreadable
	}
	var all [256]byte
	for b := range all {
		all[b] = byte(b)
	}
	converted, err := i.conn.Query(ctx, fmt.Sprintf("SELECT CONVERT(_%s x'%x' USING utf8mb4)", charset, all))
	if err != nil {
		return nil, err
	}
	characters := []rune(converted[0][0])
	if len(characters) != len(all) {
		return nil, unreadable
	}
	return characters, nil
}

var foreignKey = regexp.MustCompile(`(?m)^ *CONSTRAINT .* FOREIGN KEY \((.*)\) REFERENCES .* ON UPDATE CASCADE`)

// cascadesInto reads the answer to SHOW CREATE TABLE. MariaDB's catalog hides foreign keys from a login that can only read.
func cascadesInto(definition, column string) bool {
	return slices.ContainsFunc(foreignKey.FindAllStringSubmatch(definition, -1), func(match []string) bool {
		return strings.Contains(strings.ToLower(match[1]), strings.ToLower(quoteMySQL(column)))
	})
}
