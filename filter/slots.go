package filter

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/hashslot"
)

// A shard of a divided cluster records which slots it has the filters of. The record lies beside
// the filters, in the log and in snapshots, so whatever loses or copies them does the same to it.
// A configuration file cannot change it. Only a [ChangeSlots] does.

// SlotError means that a write was not applied, as its key's slot is moving or is not here.
type SlotError struct{ Slot int }

func (e SlotError) Error() string {
	return fmt.Sprintf("slot %d is moving, or is on another shard", e.Slot)
}

var errFlushDuringMove = errors.New("slots are moving, so nothing can be flushed")

// SlotState says what a shard has of a slot. The numbers are stored.
type SlotState uint8

// The states.
const (
	// SlotAbsent means that a missing key says nothing.
	SlotAbsent SlotState = iota
	// SlotHeld takes reads and writes.
	SlotHeld
	// SlotLeaving takes only reads, while its filters are copied.
	SlotLeaving
	// SlotReleased takes neither. Its filters are kept until the other shard has accepted it.
	SlotReleased
	// SlotArriving takes only the commands of its move.
	SlotArriving
)

func (s SlotState) String() string {
	return [...]string{"absent", "held", "leaving", "released", "arriving"}[s]
}

// SlotRecord is what a shard knows of one slot.
type SlotRecord struct {
	State SlotState
	// Move is the index at which the giving shard began the move that is under way, or 0.
	Move uint64
	// From is the shard that the slot came from, and To the one that it was last given to. Either may be empty.
	From, To string
}

// SlotRun is neighbouring slots with one record.
type SlotRun struct {
	hashslot.Range
	SlotRecord
}

func (r *SlotRun) code(c *codec.Codec) {
	codec.Int(c, &r.Last)
	codec.Int(c, &r.State)
	if r.State > SlotArriving {
		c.FailUnknown("slot state", uint64(r.State))
	}
	codec.Int(c, &r.Move)
	c.String(&r.From)
	c.String(&r.To)
}

// SlotTable has a record for each slot, and never changes. A nil one has every slot absent.
type SlotTable struct {
	runs     []SlotRun
	runOf    [hashslot.Count]uint16
	replaced chan struct{}
}

func newSlotTable(recordOf func(slot int) SlotRecord) *SlotTable {
	t := &SlotTable{replaced: make(chan struct{})}
	for slot := range hashslot.Count {
		if record := recordOf(slot); slot == 0 || record != t.runs[len(t.runs)-1].SlotRecord {
			t.runs = append(t.runs, SlotRun{hashslot.Range{First: slot}, record})
		}
		last := len(t.runs) - 1
		t.runs[last].Last, t.runOf[slot] = slot, uint16(last)
	}
	return t
}

// At returns a slot's record.
func (t *SlotTable) At(slot int) SlotRecord {
	if t == nil {
		return SlotRecord{}
	}
	return t.runs[t.runOf[slot]].SlotRecord
}

// Runs lists every slot, in order. The caller must not change the list.
func (t *SlotTable) Runs() []SlotRun {
	if t == nil {
		return nil
	}
	return t.runs
}

func (t *SlotTable) isMoving() bool {
	return slices.ContainsFunc(t.Runs(), func(run SlotRun) bool { return run.Move != 0 })
}

// HoldsAll reports whether every slot is held.
func (t *SlotTable) HoldsAll() bool {
	return t != nil && !slices.ContainsFunc(t.runs, func(run SlotRun) bool { return run.State != SlotHeld })
}

// Replaced is closed once the keyspace has another table. The receiver must not be nil.
func (t *SlotTable) Replaced() <-chan struct{} { return t.replaced }

// codeSlotTable stores the runs, each of which starts where the one before it ends.
func codeSlotTable(c *codec.Codec, table **SlotTable) {
	runs := (*table).Runs()
	codec.List(c, &runs, func(run *SlotRun) { run.code(c) })
	if !c.Decoding() {
		return
	}
	*table = newSlotTable(func(slot int) SlotRecord {
		if len(runs) > 0 && runs[0].Last < slot {
			runs = runs[1:]
		}
		if len(runs) == 0 || runs[0].Last < slot || runs[0].State > SlotArriving {
			c.Fail(codec.ErrMalformed)
			return SlotRecord{}
		}
		return runs[0].SlotRecord
	})
}

// Slots is the shard's record, or nil if the keyspace has never been part of a divided cluster.
// It takes no lock. While a view of a key is open, the record of that key's slot stays as it is.
func (ks *Keyspace) Slots() *SlotTable { return ks.slots.Load() }

// publishSlots follows each change to the header's table.
func (ks *Keyspace) publishSlots() {
	old := ks.slots.Swap(ks.header.slots)
	if old != nil && old != ks.header.slots {
		close(old.replaced)
	}
}

// Routing marks a client's entry in a cluster. The client was sent here while its keys' slots
// were held, but a move may have begun since. The server's own entries have no routing.
type Routing struct {
	// Move is 0, unless the client is the one that copies the filters of that move.
	Move uint64
}

// checkRouting is given the keys that a mutation of a client is about to write to.
func (tx *Tx) checkRouting(m Mutation, keys []Key) error {
	table := tx.ks.header.slots
	if table == nil {
		return nil
	}
	switch m := m.(type) {
	case *Delete:
		keys = m.Keys
	case *Script: // so that it is refused whole
		keys = m.DistinctKeys()
	case *Flush: // it would empty an arriving slot, which would then be accepted as complete
		if table.isMoving() {
			return errFlushDuringMove
		}
	}
	wanted := SlotRecord{State: SlotHeld}
	if move := tx.entry.Routing.Move; move != 0 {
		wanted = SlotRecord{State: SlotArriving, Move: move}
	}
	for _, key := range keys {
		slot := hashslot.Of(key.Name)
		if record := table.At(slot); record.State != wanted.State || record.Move != wanted.Move {
			return SlotError{slot}
		}
	}
	return nil
}

// SlotKeys lists the keys of some slots that have a filter or a guard's configuration. A cluster has only database 0.
func (v View) SlotKeys(slots *hashslot.Set) (keys []Key) {
	for _, f := range v.ks.catalog.filters(0) {
		if v.paced {
			v.ks.worked(itemsPerKey)
		}
		if slots.Has(hashslot.Of(f.name())) && v.unexpired(f) != nil {
			keys = append(keys, f.Key())
		}
	}
	for _, key := range sortedKeys(v.ks.header.guards) {
		if key.DB == 0 && slots.Has(hashslot.Of(key.Name)) && v.At(key) == nil {
			keys = append(keys, key)
		}
	}
	return keys
}

// Stray returns a filter that a shard with only those slots could never serve, or nil. Declared ones do not count.
func (v View) Stray(slots *hashslot.Set) *Filter {
	for db := range uint8(Databases) {
		for _, f := range v.ks.catalog.filters(db) {
			if (db != 0 || !slots.Has(hashslot.Of(f.name()))) && v.Declared(f.Key()) == nil {
				return f
			}
		}
	}
	return nil
}

// removeIfSlotIsAbsent follows the end of a key's declaration. What stood in for a filter that has moved away can go.
func (tx *Tx) removeIfSlotIsAbsent(key Key) {
	if table := tx.ks.header.slots; table != nil && table.At(hashslot.Of(key.Name)).State == SlotAbsent {
		tx.remove(tx.At(key))
	}
}
