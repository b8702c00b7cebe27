package filter

import (
	"errors"
	"slices"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/murmur"
)

// Create makes an empty filter at a key that is free.
type Create struct {
	Key      Key
	Settings Settings
}

func (*Create) op() op { return opCreate }

func (m *Create) level() Level { return m.Settings.level() }

func (m *Create) code(c *codec.Codec) {
	m.Key.code(c)
	m.Settings.code(c)
}

func (m *Create) apply(tx *Tx) Result {
	err := tx.vacant(m.Key, m.Settings.Kind)
	if err == nil {
		_, err = tx.create(m.Key, m.Settings)
	}
	return Result{Err: err}
}

func (tx *Tx) vacant(key Key, kind Kind) error {
	switch f := tx.At(key); {
	case f == nil:
		return nil
	case f.kind == kind:
		return ErrExists
	default:
		return ErrWrongKind
	}
}

// Add adds items in order. One that is refused does not stop the rest.
type Add struct {
	Key Key
	// Settings give the kind, and create the filter if it is missing, unless NoCreate.
	Settings Settings
	NoCreate bool
	// IfAbsent keeps a cuckoo filter from storing an item that looks present.
	IfAbsent bool
	// MaxTables limits a cuckoo filter's growth.
	MaxTables int
	Items     [][]byte
}

func (*Add) op() op { return opAdd }

func (m *Add) level() Level { return m.Settings.level() }

func (m *Add) code(c *codec.Codec) {
	m.Key.code(c)
	m.Settings.code(c)
	c.Bool(&m.NoCreate)
	c.Bool(&m.IfAbsent)
	codec.Int(c, &m.MaxTables)
	c.Items(&m.Items)
}

func (m *Add) apply(tx *Tx) Result {
	tx.ks.listener.Offered(m.Key, m.Items, tx.Index())
	f, err := tx.writable(m.Key, m.Settings.Kind)
	if errors.Is(err, ErrNotFound) && !m.NoCreate {
		f, err = tx.create(m.Key, m.Settings)
	}
	forBody, forJournal := m.Items, m.Items
	if f.WillFold() {
		batch := borrowBatch()
		defer batches.Put(batch)
		forBody, forJournal = f.foldedAdds(batch, m.Items)
	}
	if err == nil {
		err = tx.journalAdds(f, forJournal)
	}
	if err != nil {
		tx.distrust(f)
		return Result{Err: err}
	}
	if f.Window() != 0 {
		f.Bloom().Advance(tx.steady.now)
		defer tx.ks.turns.update(f)
	}
	result := m.addTo(tx, f, forBody)
	if m.IfAbsent && f.folds() && slices.Contains(result.Changed, false) {
		f.extras.folding.hasShared = true
	}
	if f.state == Unbuilt {
		result.Refused = nil // the journal has them, and lookups find everything
	}
	if result.Refused != nil {
		tx.distrust(f)
	}
	f.addedTo = true
	tx.wrote(f)
	return result
}

func (m *Add) addTo(tx *Tx, f *Filter, items [][]byte) (result Result) {
	add := kinds[f.kind].addHashes
	result.Changed = tx.eachChunk(f, items, func(at int, hashes []murmur.Hash, added []bool) {
		// After a refusal go one by one, or each of many would prefetch the whole chunk again.
		for next, step := 0, len(hashes); next < len(hashes); step = 1 {
			done, err := add(f, m, tx.entry.Rules, hashes[next:next+step], added[next:next+step])
			next += done
			if err != nil {
				if result.Refused == nil {
					result.Refused = make([]error, len(m.Items))
				}
				result.Refused[at+next], added[next] = err, false
				next++
			}
		}
	})
	return result
}

// DeleteItems removes one copy of each item from a cuckoo filter.
type DeleteItems struct {
	Key   Key
	Items [][]byte
}

func (*DeleteItems) op() op { return opDeleteItems }

func (m *DeleteItems) code(c *codec.Codec) {
	m.Key.code(c)
	c.Items(&m.Items)
}

func (m *DeleteItems) apply(tx *Tx) Result {
	f, err := tx.writable(m.Key, Cuckoo)
	if err != nil {
		return Result{Err: err}
	}
	if f.mustKeepCopies() {
		found := make([]bool, len(m.Items))
		f.lookUpFolded(m.Items, found)
		return Result{Changed: found}
	}
	items := m.Items
	if f.folds() {
		batch := borrowBatch()
		defer batches.Put(batch)
		items = batch.Keys(items)
	}
	tx.wrote(f)
	return Result{Changed: tx.eachChunk(f, items, func(_ int, hashes []murmur.Hash, deleted []bool) {
		f.Cuckoo().DeleteHashes(hashes, deleted)
	})}
}

// Compact moves a cuckoo filter's items into its older tables.
type Compact struct{ Key Key }

func (*Compact) op() op { return opCompact }

func (m *Compact) code(c *codec.Codec) { m.Key.code(c) }

func (m *Compact) apply(tx *Tx) Result {
	f, err := tx.writable(m.Key, Cuckoo)
	if err == nil {
		f.Cuckoo().Compact()
		tx.wrote(f)
	}
	return Result{Err: err}
}
