package filter

// What a key costs beside its name and its filter's bits: its structures, and its
// share of a snapshot while one is taken. A test holds these to the real cost.
// They decide which writes pass the memory limit, in a replay too.
const (
	bloomOverhead  = 368
	cuckooOverhead = 496
	keyOverhead    = max(bloomOverhead, cuckooOverhead)
)

func (f *Filter) overhead() int64 {
	return [...]int64{Bloom: bloomOverhead, Cuckoo: cuckooOverhead}[f.kind] + int64(len(f.name()))
}

// A database keeps its filters in slots as well as by name, for SCAN. A scan
// walks the slots downward, and a removal fills its gap from the top, so no
// filter ever moves from ahead of a cursor to behind it.
type database struct {
	byName   index
	slots    []*Filter
	expiring int
}

func (ks *Keyspace) find(key Key) *Filter { return ks.databases[key.DB].byName.find(key.Name) }

// put gives f a name, destroying the filter that had it.
func (ks *Keyspace) put(key Key, f *Filter) {
	db := &ks.databases[key.DB]
	if old := db.byName.find(key.Name); old != nil {
		f.slot = old.slot
		db.byName.remove(old)
		ks.overhead -= old.overhead()
		ks.dequeue(old)
		ks.destroy(old)
	} else {
		f.slot = int32(len(db.slots))
		db.slots = append(db.slots, nil)
	}
	f.setKey(key)
	db.slots[f.slot] = f
	db.byName.add(f)
	ks.overhead += f.overhead()
	ks.enqueue(f)
}

// unname takes f out of its database, whole.
func (ks *Keyspace) unname(f *Filter) {
	db := &ks.databases[f.db]
	if top := pop(&db.slots); top != f {
		top.slot, db.slots[f.slot] = f.slot, top
	}
	db.byName.remove(f)
	ks.overhead -= f.overhead()
	ks.dequeue(f)
	*ks.header.removal(f.Key()) = ks.header.index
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
