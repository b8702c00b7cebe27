// Package sql reads the keys that a query returns from PostgreSQL, MySQL or MariaDB.
//
// The result must hold every row whose key the filter took before the rebuild began.
// The rebuild itself keeps the keys that are added later. A plain query is not enough,
// because this order of events would lose a key:
//
//  1. The application adds an id to the filter.
//  2. The rebuild begins, and the query takes its snapshot of the table.
//  3. The application commits the row.
//
// So each reader takes these steps, on one connection:
//
//	refuse a replica -> decide on folding -> settle -> wait for open transactions -> refuse a replica -> run the query
//
// Settling is a pause that lets the application reach its database. The wait covers
// only the transactions that are open when the pause ends, so a busy server cannot
// put it off for ever. The second check is in the query's own transaction, which a
// proxy keeps on one server. A result that may be incomplete is an error.
package sql

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/source/stream"
)

// Spec describes a query. Its fields mean what they do in a source.Spec, with the defaults filled in.
type Spec struct {
	URL, Query, Column string
	IsCurrent          bool
	IsFollowed         bool
	Settle, MaxWait    time.Duration
}

// awaitsOnlyWriters reports whether a transaction that has written nothing yet can be ignored.
func (spec Spec) awaitsOnlyWriters() bool { return spec.IsCurrent || spec.IsFollowed }

// FormAdder takes another reading of a value, if it differs from the value. A [stream.Stream] is one.
type FormAdder interface {
	AddForm(form, value []byte)
}

// Limits on talking to a server, other than for the query itself.
const (
	connectTimeout = 15 * time.Second
	cancelTimeout  = 2 * time.Second
)

// keyColumn finds the keys among the columns of a query's result.
func keyColumn(names []string, column string) (int, error) {
	var shown [][]byte
	for _, name := range names {
		shown = append(shown, []byte(name))
	}
	isColumn := func(name string) bool { return strings.EqualFold(name, column) }
	i := slices.IndexFunc(names, isColumn)
	switch {
	case len(names) == 0:
		return 0, errors.New("the query returns no columns: it must be a SELECT")
	case column == "" && len(names) == 1:
		return 0, nil
	case column == "":
		return 0, fmt.Errorf("the query returns the columns %s: select only the key, or choose one with --column", stream.Listed(shown))
	case i < 0:
		return 0, stream.ErrNoColumn(column, shown)
	case slices.ContainsFunc(names[i+1:], isColumn):
		return 0, fmt.Errorf("the query returns more than one column named %q: select only the key", column)
	}
	return i, nil
}

func errAmbiguousType(column, typeName string) error {
	return fmt.Errorf("column %q has the type %s, which applications spell in many ways: "+
		"make the query return the very text that yours sends", column, typeName)
}

// addDecimalForms adds 12.5 for 12.50, and 12 for 12.00 or 0012. Those zeros come from
// the column's declaration, so the application may well look the key up without them.
func addDecimalForms(out FormAdder, value []byte) {
	short := value
	if bytes.IndexByte(short, '.') >= 0 {
		short = bytes.TrimSuffix(bytes.TrimRight(short, "0"), []byte("."))
	}
	for len(short) > 1 && short[0] == '0' && short[1] != '.' {
		short = short[1:]
	}
	out.AddForm(short, value)
}
