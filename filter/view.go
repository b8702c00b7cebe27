package filter

import (
	"iter"
	"unsafe"
)

// View reads the keyspace as it is between two mutations.
type View struct {
	ks  *Keyspace
	now int64
	// Filters with deadlines up to here are hidden, until the next entry removes them.
	expired int64
}

// Read calls read with a view. Writers wait meanwhile, so it must not block.
func (ks *Keyspace) Read(read func(View)) {
	ks.readers.RLock()
	defer ks.readers.RUnlock()
	view := View{ks: ks}
	if len(ks.deadlines) > 0 { // reading the clock costs as much as a lookup
		// In a group only the log expires a filter: another member may have put off its deadline.
		if view.now = ks.clock().UnixMilli(); ks.deadlines[0].deadline <= view.now && ks.member == 0 {
			view.expired = ks.stamps.settled(view.now)
		}
	}
	read(view)
}

// Get returns the filter with that name, or nil.
func (v View) Get(db uint8, name []byte) *Filter { return v.At(Key{db, borrow(name)}) }

// borrow is for a string that is not kept. A conversion would copy a long name to the heap.
func borrow(name []byte) string { return unsafe.String(unsafe.SliceData(name), len(name)) }

// At returns the filter at key, or nil.
func (v View) At(key Key) *Filter { return v.unexpired(v.ks.find(key)) }

func (v View) unexpired(f *Filter) *Filter {
	if f != nil && f.deadline != 0 && f.deadline <= v.expired {
		return nil
	}
	return f
}

// TimeToLive is the milliseconds left to a filter that has a deadline.
func (v View) TimeToLive(f *Filter) int64 { return max(0, f.deadline-v.now) }

// Index is the position of the last entry applied.
func (v View) Index() uint64 { return v.ks.header.index }

// Index is [View.Index] at this moment.
func (ks *Keyspace) Index() (index uint64) {
	ks.Read(func(v View) { index = v.Index() })
	return index
}

// Len counts a database's keys, and those of them that have a deadline.
func (v View) Len(db uint8) (keys, expiring int) {
	return len(v.ks.databases[db].slots), v.ks.databases[db].expiring
}

// UsedMemory is the bytes that count against the limit.
func (v View) UsedMemory() int64 {
	return v.ks.pool.Used() + v.ks.overhead + v.ks.reserved.Load()
}

// UsedMemory is [View.UsedMemory] at this moment.
func (ks *Keyspace) UsedMemory() (used int64) {
	ks.Read(func(v View) { used = v.UsedMemory() })
	return used
}

// Scan returns about count filters and the cursor to go on from. It starts and
// ends with cursor 0, and meets each key that exists throughout at least once.
func (v View) Scan(db uint8, cursor uint64, count int) (filters iter.Seq[*Filter], next uint64) {
	slots := v.ks.databases[db].slots
	if cursor != 0 && cursor < uint64(len(slots)) {
		slots = slots[:cursor]
	}
	from := max(0, len(slots)-count)
	return func(yield func(*Filter) bool) {
		for _, f := range slots[from:] {
			if v.unexpired(f) != nil && !yield(f) {
				return
			}
		}
	}, uint64(from)
}

// scanStep is how many filters Each visits before it lets writers in.
const scanStep = 4096

// Each visits every filter that exists throughout, some perhaps twice if keys
// are deleted meanwhile. It holds up writers only briefly.
func (ks *Keyspace) Each(visit func(View, *Filter)) {
	for db := range uint8(Databases) {
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			ks.Read(func(v View) {
				var filters iter.Seq[*Filter]
				filters, cursor = v.Scan(db, cursor, scanStep)
				for f := range filters {
					visit(v, f)
				}
			})
		}
	}
}
