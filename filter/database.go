package filter

// keyOverhead is about what a key costs beside its name and its filter's bits.
const keyOverhead = 400

// A database keeps its filters in slots as well as by name, for SCAN. A scan
// walks the slots downward, and a removal fills its gap from the top, so no
// filter ever moves from ahead of a cursor to behind it.
type database struct {
	byName   map[string]*Filter
	slots    []*Filter
	expiring int
}

func (ks *Keyspace) find(key Key) *Filter { return ks.databases[key.DB].byName[key.Name] }

// put gives f a name, destroying the filter that had it.
func (ks *Keyspace) put(key Key, f *Filter) {
	db := &ks.databases[key.DB]
	if old := db.byName[key.Name]; old != nil {
		f.slot = old.slot
		ks.dequeue(old)
		ks.destroy(old)
	} else {
		if db.byName == nil {
			db.byName = map[string]*Filter{}
		}
		f.slot = int32(len(db.slots))
		db.slots = append(db.slots, nil)
		ks.overhead += keyOverhead + int64(len(key.Name))
	}
	f.key = key
	db.byName[key.Name], db.slots[f.slot] = f, f
	ks.enqueue(f)
}

// unname takes f out of its database, whole.
func (ks *Keyspace) unname(f *Filter) {
	db := &ks.databases[f.key.DB]
	top := len(db.slots) - 1
	db.slots[top].slot = f.slot
	db.slots[f.slot], db.slots[top] = db.slots[top], nil
	db.slots = db.slots[:top]
	delete(db.byName, f.key.Name)
	ks.overhead -= keyOverhead + int64(len(f.key.Name))
	ks.dequeue(f)
	*ks.header.removal(f.key) = ks.header.index
}

// destroy frees a filter that has no name, in memory now and on disk at the next snapshot.
func (ks *Keyspace) destroy(f *Filter) {
	f.release()
	if f.unsaved {
		ks.unsaved.alive--
	}
	if f.id != 0 {
		ks.unsaved.removed = append(ks.unsaved.removed, f.id)
	}
}

func (ks *Keyspace) clear(first, last uint8) {
	for n := first; n <= last; n++ {
		db := &ks.databases[n]
		for len(db.slots) > 0 {
			f := db.slots[len(db.slots)-1]
			ks.unname(f)
			ks.destroy(f)
		}
		*db = database{}
	}
}
