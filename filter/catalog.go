package filter

// A catalog names the filters of every database. Its zero value is empty.
type catalog struct {
	databases [Databases]database
}

// A database keeps its filters in slots as well as by name, for SCAN. A scan
// walks the slots downward, and a removal fills its gap from the top, so no
// filter ever moves from ahead of a cursor to behind it.
type database struct {
	byName index
	slots  []*Filter
}

// find returns the filter at key, or nil. It knows nothing of deadlines.
func (c *catalog) find(key Key) *Filter { return c.databases[key.DB].byName.find(key.Name) }

// put gives f a name, and returns the filter that had it, or nil. The new filter
// takes the old one's slot, so that a scan in progress still meets the key.
func (c *catalog) put(key Key, f *Filter) (replaced *Filter) {
	db := &c.databases[key.DB]
	replaced = db.byName.find(key.Name)
	if replaced != nil {
		f.slot, db.slots[replaced.slot] = replaced.slot, f
		db.byName.remove(replaced)
	} else {
		db.addSlot(f)
	}
	f.setKey(key)
	db.byName.add(f)
	return replaced
}

func (db *database) addSlot(f *Filter) {
	f.slot = int32(len(db.slots))
	db.slots = append(db.slots, f)
}

// list adds a filter that has its key already. It cannot be found or removed until reindex.
func (c *catalog) list(f *Filter) { c.databases[f.db].addSlot(f) }

// reindex returns the filters that must be removed, because one that was listed later has the same key.
func (c *catalog) reindex() (hidden []*Filter) {
	for i := range c.databases {
		db := &c.databases[i]
		hidden = append(hidden, db.byName.build(db.slots)...)
	}
	return hidden
}

func (c *catalog) remove(f *Filter) {
	db := &c.databases[f.db]
	top := pop(&db.slots)
	if top != f {
		top.slot, db.slots[f.slot] = f.slot, top
	}
	db.byName.remove(f)
}

// empty takes away the filters of the databases from first to last, and returns them.
func (c *catalog) empty(first, last uint8) (emptied [][]*Filter) {
	for db := first; db <= last; db++ {
		emptied = append(emptied, c.filters(db))
		c.databases[db] = database{}
	}
	return emptied
}

// filters lists a database. The list is valid until the next change.
func (c *catalog) filters(db uint8) []*Filter { return c.databases[db].slots }

// scan returns up to count filters from a cursor on, and the next cursor. The first and the last are 0.
func (c *catalog) scan(db uint8, cursor uint64, count int) (filters []*Filter, next uint64) {
	slots := c.filters(db)
	if cursor != 0 && cursor < uint64(len(slots)) {
		slots = slots[:cursor]
	}
	from := max(0, len(slots)-count)
	return slots[from:], uint64(from)
}
