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
		if f := tx.At(key); f != nil {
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

// finish puts f at the target. The adds that went to that name are not in f, so it is not trusted.
func (m *Transfer) finish(tx *Tx, f *Filter) Result {
	f.trusted, f.addedTo = false, true
	f.endRebuild()
	tx.put(m.To, f)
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
	tx.unname(f)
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
	twin, err := f.clone(&tx.ks.memory.pool)
	if err != nil {
		return Result{Err: err}
	}
	return m.finish(tx, twin)
}

// Flush empties the databases from First to Last.
type Flush struct{ First, Last uint8 }

func (*Flush) op() op { return opFlush }

func (m *Flush) code(c *codec.Codec) {
	codeDatabase(c, &m.First)
	codeDatabase(c, &m.Last)
}

func (m *Flush) apply(tx *Tx) Result {
	tx.ks.destroyAll(m.First, m.Last)
	maps.DeleteFunc(tx.ks.header.guards, func(key Key, _ GuardConfig) bool {
		flushed := m.First <= key.DB && key.DB <= m.Last
		if flushed {
			tx.ks.memory.overhead -= guardCharge(key)
		}
		return flushed
	})
	tx.ks.listener.Flushed(m.First, m.Last)
	return Result{}
}
