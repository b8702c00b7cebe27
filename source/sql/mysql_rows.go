package sql

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"strconv"

	"github.com/weir/weir/source/stream"
)

// mysqlRows is what go-sql-driver's results offer.
type mysqlRows interface {
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsNextResultSet
}

// readQuery reads straight from the driver, as database/sql's locks and conversions cost more than a row does.
func (m *mysqlSession) readQuery(ctx context.Context, out *stream.Stream) error {
	padded, err := m.zeroFilledColumns(ctx)
	if err != nil {
		return err
	}
	// The transaction takes its snapshot with the query, after the query's locks.
	if err := m.begin(ctx, mysqlBeginSQL); err != nil {
		return err
	}
	var readErr error
	err = m.conn.Raw(func(conn any) error {
		rows, err := conn.(driver.QueryerContext).QueryContext(ctx, m.spec.Query, nil)
		if err != nil {
			return err
		}
		readErr = m.readRows(rows.(mysqlRows), padded, out)
		if readErr != nil {
			return driver.ErrBadConn // hangs up, where Close would read all the remaining rows
		}
		return rows.Close()
	})
	return cmp.Or(readErr, err)
}

func (m *mysqlSession) readRows(rows mysqlRows, padded zeroFilled, out *stream.Stream) error {
	names := rows.Columns()
	column, err := keyColumn(names, m.spec.Column)
	if err != nil {
		return err
	}
	key, err := NewMySQLKey(names[column], rows.ColumnTypeDatabaseTypeName(column), padded.widths(m.spec.Query, names[column]))
	if err != nil {
		return err
	}
	if m.collationUnknown && isMySQLText(rows.ColumnTypeDatabaseTypeName(column)) {
		if err := out.Fold(); err != nil {
			return err
		}
	}
	values, digits := make([]driver.Value, len(names)), []byte(nil)
	for err = rows.Next(values); err == nil && out.Err == nil; err = rows.Next(values) {
		switch value := values[column].(type) {
		case nil:
			out.Summary.Nulls++
		case int64:
			digits = strconv.AppendInt(digits[:0], value, 10)
			out.Add(digits)
			key.AddForms(out, digits)
		case []byte:
			out.Add(value)
			key.AddForms(out, value)
		default:
			return errAmbiguousType(names[column], rows.ColumnTypeDatabaseTypeName(column))
		}
	}
	if out.Err != nil {
		return out.Err
	}
	if errors.Is(err, io.EOF) {
		err = rows.NextResultSet()
		if err == nil {
			return errors.New("the query returns several results: join them with UNION ALL")
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
