// Package follow reads the keys of a database's tables from its change stream, and can
// prove that it has read all that were committed before some moment.
//
// The stream alone is always a little behind, so "absent" needs a fence: a question to the
// database, sent after the lookup arrived, about how far its log has got. Once the stream's
// keys up to that position are in the filter, every row that was committed or visible
// when the lookup arrived is there too.
//
//	database --log--> receive --> backlog --> deliver --> Sink
//	    ^                                        | position
//	    +------------- Fence: ask, then wait <---+
//
// A stream has only the rows that come after it starts. The earlier ones come from a scan:
//
//	Open -> Table.Scan -> begin a rebuild -> wait for open writers -> read -> Scan.Done
//
// A table is in doubt until then, and again after anything that could hide a row from the
// stream, such as a change to its schema. It then needs another scan. A lost stream is
// never resumed, so the database keeps no log for a follower that has gone.
//
// Nothing here depends on being the only follower of a table. Two of them add the same
// keys twice, and each one's fences are right.
package follow

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// DefaultPublication is the PostgreSQL publication that is read unless another is named.
const DefaultPublication = "weir"

// Spec says what to follow in one database.
type Spec struct {
	URL string
	// Publication applies only to PostgreSQL.
	Publication string
	Columns     []Column
	// MaxWait is the longest wait for open transactions as the stream starts.
	MaxWait time.Duration
}

// Column names the column that holds a table's keys. Schema may be empty.
type Column struct{ Schema, Table, Name string }

// ParseColumn reads [schema.]table.column. A part that contains a dot goes in double quotes.
func ParseColumn(text string) (Column, error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = '.'
	lines, err := reader.ReadAll()
	if err != nil || len(lines) != 1 || len(lines[0]) < 2 || len(lines[0]) > 3 || slices.Contains(lines[0], "") {
		return Column{}, fmt.Errorf("%q is not table.column or schema.table.column", text)
	}
	parts := lines[0]
	if len(parts) == 2 {
		return Column{Table: parts[0], Name: parts[1]}, nil
	}
	return Column{Schema: parts[0], Table: parts[1], Name: parts[2]}, nil
}

// Sink takes the keys of the rows that are inserted or updated.
type Sink interface {
	// Add returns once the filter of the table with that number holds the items.
	// It may be called for several tables at once.
	Add(table int, items [][]byte) error
	// Index is a count that every Add raises. See [Standing.Visible].
	Index() uint64
}

// Problem is something that keeps weir from following a table, and that its owner can mend.
type Problem struct {
	Cause string
	// Fix is the SQL or the setting that is missing, if there is one.
	Fix string
}

func (p *Problem) Error() string {
	if p.Fix == "" {
		return p.Cause
	}
	return p.Cause + ": " + p.Fix
}

// A database is one kind of server, as one stream sees it. Its positions rise with its log.
type database interface {
	// survey opens a connection of its own, and calls [Table.inspect] for each table. Before subscribe,
	// it checks that a stream could start. After it, that the URL still leads to the same server.
	survey(ctx context.Context, tables []*Table) error
	// subscribe starts the stream, and returns its first position.
	subscribe(ctx context.Context, tables []*Table) (position uint64, _ error)
	// receive moves the stream into the backlog until it fails or ctx ends.
	receive(ctx context.Context, into *backlog) error
	// locate sends a fence. It puts in doubt any table that it finds changed.
	locate(ctx context.Context) (checkpoint, error)
	// hurry is called when the stream has taken a while to reach a checkpoint's position.
	hurry(ctx context.Context, position uint64) error
	// acknowledge tells the server, once a second, that its log up to a position has been
	// read. It fails if to go on following would harm the server.
	acknowledge(ctx context.Context, position uint64) error
	close()
}

// A checkpoint is a database's answer to a fence.
type checkpoint struct {
	// position is at or after the commit of every row that was visible, or whose commit had returned.
	position uint64
	// hasEnded reports whether a transaction was known to be visible, or rolled back.
	hasEnded func(transaction uint64) bool
	// cost is about the processor time that the fence took on the server.
	cost time.Duration
}

// ErrNoStream means that a URL is not of a database that can be followed.
var ErrNoStream = errors.New("only a postgres:// or mysql:// URL can be followed")

func newDatabase(spec Spec) (database, error) {
	switch scheme, _, _ := strings.Cut(spec.URL, "://"); scheme {
	case "postgres", "postgresql":
		return newPostgres(spec)
	case "mysql", "mariadb":
		return newMySQL(spec)
	default:
		return nil, ErrNoStream
	}
}

// Check tries a spec without starting a stream. It returns the tables, each with
// a [Table.Scan] or a [Table.Problem], and what is wrong with the server.
func Check(ctx context.Context, spec Spec) (tables []*Table, server error) {
	tables = newTables(spec.Columns, func() {})
	db, err := newDatabase(spec)
	if err == nil {
		err = db.survey(ctx, tables)
	}
	return tables, err
}
