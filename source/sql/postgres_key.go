package sql

import (
	"bytes"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// The categories are arrays, booleans, composites, times, geometry, pseudo-types, ranges and intervals.
const pgAmbiguousTypeSQL = `
		SELECT format_type(oid, NULL) FROM pg_type WHERE oid = $1::oid AND typname <> 'date'
			AND (typcategory IN ('A', 'B', 'C', 'D', 'G', 'P', 'R', 'T') OR typname IN ('float4', 'float8', 'money', 'json', 'jsonb'))`

// PostgresKey is the column of a query's result that holds the keys.
// A scan and a change stream both spell their keys by it, and so agree.
type PostgresKey struct {
	// Type is the id of the column's type or, for a domain, of its base type.
	Type uint32

	index   int
	formats []int16 // to ask for each column in
}

// DescribePostgres finds the key's column without running the query, and refuses a type that has no one spelling.
func DescribePostgres(ctx context.Context, conn *pgconn.PgConn, query, column string) (PostgresKey, error) {
	statement, err := conn.Prepare(ctx, "", query, nil)
	if err != nil {
		return PostgresKey{}, err
	}
	var names []string
	for _, field := range statement.Fields {
		names = append(names, field.Name)
	}
	index, err := keyColumn(names, column)
	if err != nil {
		return PostgresKey{}, err
	}
	key := PostgresKey{Type: statement.Fields[index].DataTypeOID, index: index, formats: make([]int16, len(names))}
	if key.Type == pgtype.ByteaOID {
		key.formats[index] = pgtype.BinaryFormatCode
	}
	ambiguous := conn.ExecParams(ctx, pgAmbiguousTypeSQL, [][]byte{fmt.Append(nil, key.Type)}, nil, nil, nil).Read()
	if len(ambiguous.Rows) > 0 {
		return key, errAmbiguousType(names[index], string(ambiguous.Rows[0][0]))
	}
	return key, ambiguous.Err
}

// AddForms adds the other readings of a value.
func (k PostgresKey) AddForms(out FormAdder, value []byte) {
	switch k.Type {
	case pgtype.BPCharOID:
		out.AddForm(bytes.TrimRight(value, " "), value)
	case pgtype.NumericOID:
		addDecimalForms(out, value)
	}
}
