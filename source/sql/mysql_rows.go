package sql

import (
	"bytes"
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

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
	addForms, err := mysqlForms(names[column], rows.ColumnTypeDatabaseTypeName(column), padded.widths(m.spec.Query, names[column]), out)
	if err != nil {
		return err
	}
	values, digits := make([]driver.Value, len(names)), []byte(nil)
	for err = rows.Next(values); err == nil && out.Err == nil; err = rows.Next(values) {
		switch value := values[column].(type) {
		case nil:
			out.Summary.Nulls++
		case int64:
			digits = strconv.AppendInt(digits[:0], value, 10)
			out.Add(digits)
			addForms(digits)
		case []byte:
			out.Add(value)
			addForms(value)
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

// mysqlForms returns a function that adds the other readings of a column's value.
func mysqlForms(column, typeName string, zeroFillWidths []int, out *stream.Stream) (func(value []byte), error) {
	switch {
	case slices.Contains([]string{"FLOAT", "DOUBLE", "BIT", "DATETIME", "TIMESTAMP", "TIME", "JSON", "GEOMETRY", "VECTOR"}, typeName):
		return nil, errAmbiguousType(column, typeName)
	case typeName == "DECIMAL":
		return func(value []byte) { addDecimalForms(out, value) }, nil
	case typeName == "BINARY":
		return func(value []byte) { out.AddForm(bytes.TrimRight(value, "\x00"), value) }, nil
	case typeName == "CHAR": // padded under PAD_CHAR_TO_FULL_LENGTH
		return func(value []byte) { out.AddForm(bytes.TrimRight(value, " "), value) }, nil
	case strings.HasPrefix(typeName, "UNSIGNED"):
		zeros, form := bytes.Repeat([]byte("0"), maxDisplayWidth), []byte(nil)
		return func(value []byte) {
			for _, width := range zeroFillWidths {
				form = append(append(form[:0], zeros[:max(0, width-len(value))]...), value...)
				out.AddForm(form, value)
			}
		}, nil
	}
	return func([]byte) {}, nil
}
