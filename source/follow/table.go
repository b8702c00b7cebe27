package follow

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// A table's doubt wraps one of these.
var (
	ErrLoading   = errors.New("the table is being loaded")
	ErrReloading = errors.New("the table is being loaded again")
	ErrUnfit     = errors.New("the table cannot be followed")
)

// A layout is what an inspection learned of a table. It holds until the table is next in doubt.
type layout struct {
	// query selects every key.
	query string
	// rows is what the table's kind of database needs to find the keys in its stream.
	rows any
}

// Table is the state of one followed column. It is safe for concurrent use.
//
//	uninspected --inspect--> inspected --Scan.Done--> loaded
//	     ^                       |                       |
//	     +---------------------- doubt ------------------+
type Table struct {
	Column
	number   int    // among the spec's columns
	onChange func() // asks for an inspection

	layout  atomic.Pointer[layout] // nil while uninspected
	deleted atomic.Uint64          // rows, since some moment before the stream began

	mu       sync.Mutex
	doubts   uint64 // tells an inspection that the table changed under it
	problem  error  // why the last inspection failed
	cause    error  // why it was last put in doubt
	loaded   bool
	baseline uint64 // deleted, as the last scan began
	unseen   []delivery
}

// A delivery is a call to the sink whose rows may not all be visible yet. A database
// can stream a row before its transaction ends, or before a query would find it.
type delivery struct {
	after        uint64 // the sink's index before the call
	transactions []uint64
}

func newTables(columns []Column, onChange func()) []*Table {
	tables := make([]*Table, len(columns))
	for i, column := range columns {
		tables[i] = &Table{Column: column, number: i, onChange: onChange}
	}
	return tables
}

// inspect keeps the layout that look returns, if the table lacks one. The stream
// uses it at once, so a scan that begins later finds whatever the stream passed over.
func (t *Table) inspect(look func() (*layout, error)) {
	t.mu.Lock()
	doubts := t.doubts
	t.mu.Unlock()
	if t.layout.Load() != nil {
		return
	}
	found, err := look()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.doubts != doubts {
		return
	}
	t.problem = err
	if err == nil {
		t.layout.Store(found)
	}
}

// doubt records that the filter may lack a row, until the table has been inspected and scanned again.
func (t *Table) doubt(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.layout.Store(nil)
	t.doubts++
	t.cause, t.loaded = cause, false
	t.onChange()
}

// Doubt is why the filter may lack rows that the stream will never bring, or nil.
func (t *Table) Doubt() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.loaded:
		return nil
	case t.problem != nil:
		return fmt.Errorf("%w: %w", ErrUnfit, t.problem)
	case t.cause != nil:
		return fmt.Errorf("%w, because %w", ErrReloading, t.cause)
	}
	return ErrLoading
}

// Problem is why the table failed its last inspection, or nil.
func (t *Table) Problem() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.problem
}

// Scan is one reading of a whole table.
type Scan struct {
	// Query selects every key. Run it only after the rebuild has begun,
	// and the transactions that had written by then have ended.
	Query string

	table   *Table
	layout  *layout
	deleted uint64
}

// Scan prepares a scan, unless the table has yet to pass an inspection. Call it before the rebuild begins.
func (t *Table) Scan() (_ Scan, ok bool) {
	current := t.layout.Load()
	if current == nil {
		return Scan{}, false
	}
	return Scan{Query: current.query, table: t, layout: current, deleted: t.deleted.Load()}, true
}

// Done says that the rebuilt filter is in place. That ends the table's doubt, unless a new one has come since Scan.
func (s Scan) Done() {
	t := s.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.layout.Load() == s.layout {
		t.loaded, t.cause, t.baseline = true, nil, s.deleted
	}
}

// Deleted is about how many rows have been deleted since the last scan. The filter still holds their keys.
func (t *Table) Deleted() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	deleted := t.deleted.Load()
	t.baseline = min(t.baseline, deleted) // a server's statistics can be reset
	return deleted - t.baseline
}

func (t *Table) expect(d delivery) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unseen = append(t.unseen, d)
}

// visibleUpTo forgets the deliveries whose transactions have all ended, and returns
// the index before the first that is left. The sink's index must be read before the call.
func (t *Table) visibleUpTo(index uint64, hasEnded func(transaction uint64) bool) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	open := map[uint64]bool{}
	unseen := t.unseen[:0]
	for _, d := range t.unseen {
		// A long transaction is in many deliveries, and only its first one matters.
		var first []uint64
		for _, transaction := range d.transactions {
			if !hasEnded(transaction) && !open[transaction] {
				open[transaction], first = true, append(first, transaction)
			}
		}
		if first != nil {
			unseen = append(unseen, delivery{d.after, first})
		}
	}
	t.unseen = slices.Delete(t.unseen, len(unseen), len(t.unseen))
	if len(unseen) > 0 {
		return min(index, unseen[0].after)
	}
	return index
}
