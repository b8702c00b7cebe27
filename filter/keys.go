package filter

import (
	"maps"

	"github.com/weir/weir/internal/codec"
)

// Delete removes keys, and counts those that existed.
type Delete struct{ Keys []Key }

func (*Delete) op() op { return opDelete }

func (m *Delete) code(c *codec.Codec) {
	codec.List(c, &m.Keys, func(key *Key) { key.code(c) })
}

func (m *Delete) apply(tx *Tx) (result Result) {
	for _, key := range m.Keys {
		tx.ks.worked(itemsPerKey)
		if f := tx.At(key); f != nil {
			tx.written.addKey(key)
			tx.remove(f)
			result.N++
		}
	}
	return result
}

// Transfer is a source and a target. It counts 0 if the target is taken and may not be replaced.
type Transfer struct {
	From, To Key
	Replace  bool
}

func (m *Transfer) code(c *codec.Codec) {
	m.From.code(c)
	m.To.code(c)
	c.Bool(&m.Replace)
}

// check refuses to give a declared key a filter that its rebuild could not replace.
func (m *Transfer) check(tx *Tx, f *Filter) error {
	switch d := tx.Declared(m.To); {
	case d == nil:
		return nil
	case f.state == Loading:
		return ErrLoading
	case f.Window() != 0:
		return ErrDeclareWindow
	default:
		return f.Check(d.Settings.Kind)
	}
}

// finish puts f at the target. The adds that went to that name are not in f, so it is not trusted.
func (m *Transfer) finish(tx *Tx, f *Filter) Result {
	lostAdds := tx.At(m.To).tookAdds() || f.MayOutdateExports()
	f.trusted, f.addedTo = false, true
	f.endRebuild()
	tx.put(m.To, f)
	if tx.entry.Rules >= SecondLevel && f.extras != nil && f.extras.rebuilt != nil {
		f.extras.rebuilt.Job = "" // it was a job of the other key
	}
	if tx.Declared(m.To) != nil {
		tx.invalidateForNewSource(f)
		f.rebuild().lostAdds = lostAdds
	}
	return Result{N: 1}
}

// Rename moves a filter to another key.
type Rename struct{ Transfer }

func (*Rename) op() op { return opRename }

func (m *Rename) apply(tx *Tx) Result {
	f := tx.At(m.From)
	switch {
	case f == nil:
		return Result{Err: ErrNotFound}
	case m.From == m.To, !m.Replace && tx.At(m.To) != nil:
		return Result{}
	}
	if err := m.check(tx, f); err != nil {
		return Result{Err: err}
	}
	tx.unname(f)
	tx.standIn(m.From, f.tookAdds())
	return m.finish(tx, f)
}

// Copy duplicates a filter. It copies inside Apply, so that the copy holds
// exactly the adds before it, in a pipeline and in a transaction too.
type Copy struct{ Transfer }

func (*Copy) op() op { return opCopy }

func (m *Copy) apply(tx *Tx) Result {
	f := tx.At(m.From)
	if f == nil || !m.Replace && tx.At(m.To) != nil {
		return Result{}
	}
	if err := m.check(tx, f); err != nil {
		return Result{Err: err}
	}
	if tx.entry.Rules >= SecondLevel {
		f = f.withoutRebuilds()
	}
	twin, err := f.clone(&tx.ks.memory.pool)
	if err != nil {
		return Result{Err: err}
	}
	return m.finish(tx, twin)
}

// withoutRebuilds returns a filter to clone in place of f. It shares f's body, but has no journal and no record of a rebuild.
func (f *Filter) withoutRebuilds() *Filter {
	bare := &Filter{body: f.body, kind: f.kind, state: f.state, addedTo: f.addedTo, deadline: f.deadline}
	bare.setFolding(f.Folding())
	switch f.state {
	case Unbuilt:
		bare.ensureExtras().rebuild = &rebuildState{lostAdds: f.tookAdds()}
	case Loading:
		bare.ensureExtras().load = f.extras.load
	case Ready:
	}
	return bare
}

// Flush empties the databases from First to Last.
type Flush struct{ First, Last uint8 }

func (*Flush) op() op { return opFlush }

func (m *Flush) code(c *codec.Codec) {
	codeDatabase(c, &m.First)
	codeDatabase(c, &m.Last)
}

func (m *Flush) apply(tx *Tx) Result {
	var emptied [][]*Filter
	tx.keepDeclared(func() { emptied = tx.ks.catalog.empty(m.First, m.Last) })
	maps.DeleteFunc(tx.ks.header.guards, func(key Key, _ GuardConfig) bool {
		flushed := m.First <= key.DB && key.DB <= m.Last
		if flushed {
			tx.ks.memory.overhead -= guardCharge(key)
		}
		return flushed
	})
	tx.ks.listener.Flushed(m.First, m.Last, tx.Index())
	tx.written.complete = len(tx.pending) == 0 && tx.script == nil
	tx.ks.destroyEmptied(emptied, func() { tx.ks.worked(itemsPerKey) })
	return Result{}
}
