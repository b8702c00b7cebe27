package filter

import "github.com/weir/weir/internal/slab"

// A Mirror keeps other processes, which read a key's slabs under no lock, in step with
// the key. Its methods are called under the keyspace's lock, and must not block.
type Mirror interface {
	// Changing comes before a write that may affect the key. OnlyAdds means that it is an Add.
	Changing(onlyAdds bool)
	// Changed comes after all such writes of an entry, and before any of them is acknowledged.
	Changed(View)
}

// mirrorSet tells mirrors of the writes to their keys. The writers' lock guards it.
type mirrorSet struct {
	byKey    map[Key]Mirror
	changing map[Key]Mirror // have yet to be told Changed
}

// Rearrange calls change while there is no reader and no writer. It may move slabs
// and set mirrors, but must leave the filters' contents as they are.
func (ks *Keyspace) Rearrange(change func(View)) {
	ks.lock.Lock()
	defer ks.lock.Unlock()
	change(ks.view())
}

// SetMirror gives a key its mirror, or takes it away if that is nil. Call it within Rearrange.
func (ks *Keyspace) SetMirror(key Key, mirror Mirror) {
	m := &ks.mirrors
	if m.byKey == nil {
		m.byKey, m.changing = map[Key]Mirror{}, map[Key]Mirror{}
	}
	if mirror == nil {
		delete(m.byKey, key)
	} else {
		m.byKey[key] = mirror
	}
}

// Slabs returns the memory that lookups read.
func (f *Filter) Slabs() []*slab.Slab { return f.body.Slabs() }

// AppendState appends the filter's settings and sizes, as package bloom or cuckoo records them.
func (f *Filter) AppendState(dst []byte) []byte { return f.body.AppendState(dst) }

func (m *mirrorSet) beforeKey(key Key, onlyAdds bool) {
	if mirror := m.byKey[key]; mirror != nil {
		m.changing[key] = mirror
		mirror.Changing(onlyAdds)
	}
}

func (m *mirrorSet) beforeAll() {
	for key := range m.byKey {
		m.beforeKey(key, false)
	}
}

// beforeMutation is given the keys and databases that a mutation writes to.
func (m *mirrorSet) beforeMutation(mutation Mutation, keys []Key, databases *[Databases]bool) {
	for _, key := range keys {
		m.beforeKey(key, mutation.op() == opAdd)
	}
	if *databases == [Databases]bool{} {
		return
	}
	for key := range m.byKey {
		if databases[key.DB] {
			m.beforeKey(key, false)
		}
	}
}

func (m *mirrorSet) after(v View) {
	if len(m.changing) == 0 {
		return
	}
	for _, mirror := range m.changing {
		mirror.Changed(v)
	}
	clear(m.changing)
}

// refresh follows a change that no entry made.
func (m *mirrorSet) refresh(v View) {
	m.beforeAll()
	m.after(v)
}

// Folds reports whether the filter holds its items' folded keys, and whether it holds plain items beside them.
func (f *Filter) Folds() (folds, hasUnfolded bool) { return f.folds(), f.Folding().hasUnfolded }
