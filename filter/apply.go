package filter

import (
	"slices"

	"github.com/weir/weir/internal/murmur"
)

// Result is what came of a mutation. Its slices are valid until the next one.
type Result struct {
	// Err is why the whole mutation was refused.
	Err error
	// N is a count, or 1 for yes and 0 for no.
	N int64
	// Changed says for each item whether it was added or deleted.
	Changed []bool
	// Refused says for each item why it could not be added. It is nil if all could.
	Refused []error
}

// Tx is an entry being applied. Between calls to Next, View shows the
// keyspace as the mutations so far have left it.
type Tx struct {
	View
	// Cancelled means that a watched key had changed. Next must not be called.
	Cancelled bool

	entry    *Entry
	steady   steadyTime
	pending  []Mutation
	applying bool // stays true if a mutation panics
	written  writeSet
	script   *runningScript

	// These buffers are reused, so that an add allocates nothing.
	hashes  [512]murmur.Hash
	changed []bool
}

// Apply runs the entry at the given position in the log, which is the only
// caller. Mutations that observe does not step through apply after it returns.
func (ks *Keyspace) Apply(index uint64, entry *Entry, observe func(*Tx)) {
	ks.lock.Lock()
	ks.header.index = index
	tx := &ks.tx
	tx.View, tx.entry, tx.pending = View{ks: ks, now: entry.Time, paced: true}, entry, entry.Mutations
	defer tx.end()
	ks.pacer.restart()
	tx.removeExpired()
	tx.turnWindows()
	tx.Cancelled = tx.Changed(entry.Watches)
	if tx.Cancelled {
		tx.pending = nil
	}
	if observe != nil {
		observe(tx)
	}
	if tx.applying {
		panic("an observer recovered from a panic in a mutation, which is now half applied")
	}
	for len(tx.pending) > 0 {
		tx.Next()
	}
}

// Next applies the next mutation.
func (tx *Tx) Next() Result {
	m := tx.pending[0]
	tx.pending = tx.pending[1:]
	return tx.perform(m)
}

func (tx *Tx) perform(m Mutation) Result {
	tx.ks.worked(itemsPerKey)
	earlier := len(tx.written.keys)
	tx.written.add(m)
	if tx.entry.Routing != nil {
		if err := tx.checkRouting(m, tx.written.keys[earlier:]); err != nil {
			return Result{Err: err}
		}
	}
	if len(tx.ks.mirrors.byKey) > 0 {
		tx.ks.mirrors.beforeMutation(m, tx.written.keys[earlier:], &tx.written.databases)
	}
	tx.applying = true
	tx.ks.memory.beginMutation(tx.entry.MemoryLimit)
	// These two leave most of a new slab untouched, where the others fill what they allocate.
	tx.ks.memory.pool.Gradual = m.op() == opAdd || m.op() == opCreate
	result := m.apply(tx)
	tx.applying = false
	return result
}

// Changed reports whether a watched key has been written to or has expired.
// Rarely, it takes the removal of another key for that of a missing one.
func (v View) Changed(watches []Watch) bool {
	return slices.ContainsFunc(watches, func(w Watch) bool {
		if f := v.ks.catalog.find(w.Key); f != nil {
			return f.version > w.Index || v.unexpired(f) == nil
		}
		return *v.ks.header.removal(w.Key) > w.Index
	})
}

// wrote records a write that clients can see.
func (tx *Tx) wrote(f *Filter) {
	f.version = tx.Index()
	tx.ks.changes.add(f)
	tx.ks.listener.Changed(f.Key())
}

func (tx *Tx) put(key Key, f *Filter) {
	tx.ks.put(key, f)
	tx.wrote(f)
	tx.ks.listener.Replaced(key, tx.Index())
}

func (tx *Tx) unname(f *Filter) {
	tx.ks.mirrors.beforeKey(f.Key(), false)
	tx.ks.unname(f)
	tx.ks.listener.Changed(f.Key())
	tx.ks.listener.Replaced(f.Key(), tx.Index())
}

func (tx *Tx) remove(f *Filter) {
	if tx.Declared(f.Key()) != nil { // so that no reader in a pause finds it missing
		tx.written.addKey(f.Key())
	}
	tookAdds := f.tookAdds()
	tx.unname(f)
	tx.ks.destroy(f)
	tx.standIn(f.Key(), tookAdds)
}

func (tx *Tx) create(key Key, settings Settings) (*Filter, error) {
	f, err := settings.create(&tx.ks.memory.pool)
	if err != nil {
		return nil, err
	}
	tx.put(key, f)
	return f, nil
}

// writable returns the filter at key if its items may change.
func (tx *Tx) writable(key Key, kind Kind) (*Filter, error) {
	f := tx.At(key)
	if err := f.Check(kind); err != nil {
		return f, err
	}
	if f.state == Loading {
		return f, ErrLoading
	}
	return f, nil
}

// eachChunk hashes items in chunks that stay in the processor's cache, and passes
// each chunk to use. It returns the flags that use sets, one for each item.
func (tx *Tx) eachChunk(f *Filter, items [][]byte, use func(at int, hashes []murmur.Hash, changed []bool)) []bool {
	tx.changed = append(tx.changed[:0], make([]bool, len(items))...)
	for at := 0; at < len(items); at += len(tx.hashes) {
		end := min(at+len(tx.hashes), len(items))
		hashes := tx.hashes[:end-at]
		f.body.HashAll(hashes, items[at:end])
		use(at, hashes, tx.changed[at:end])
		tx.ks.worked(len(hashes))
	}
	return tx.changed
}
