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
	// paced means that the reader holds the writers' lock, and so must give way during long work.
	paced bool
}

// Read calls read with a view. Writers wait meanwhile, so it must not block.
func (ks *Keyspace) Read(read func(View)) { ks.ReadKeys(func(*Busy) bool { return true }, read) }

// ReadKeys is Read for a caller that looks only at keys that it names. During a long
// entry it calls needs, and waits for that entry only if one of those keys is busy.
func (ks *Keyspace) ReadKeys(needs func(*Busy) bool, read func(View)) {
	ks.lock.readers.RLock()
	defer ks.lock.readers.RUnlock()
	if ks.busy != nil && needs(ks.busy) {
		ks.awaitEntry()
	}
	read(ks.view())
}

// ReadLong is Read for a caller that may take long. It waits where writers do,
// because a writer that was waiting for it would hold up every later reader.
func (ks *Keyspace) ReadLong(read func(View)) {
	ks.lock.writers.Lock()
	defer ks.lock.writers.Unlock()
	ks.pacer.restart()
	view := ks.view()
	view.paced = true
	read(view)
}

// view reads the clock only if something expires, as that costs as much as a lookup.
func (ks *Keyspace) view() View {
	if len(ks.deadlines.queue) == 0 {
		return View{ks: ks}
	}
	return ks.timedView()
}

func (ks *Keyspace) timedView() View {
	view := View{ks: ks, now: ks.committer.clock().UnixMilli()}
	if ks.deadlines.first().deadline <= view.now {
		view.expired = ks.committer.expiredUpTo(view.now)
	}
	if ks.busy != nil {
		view.expired = max(view.expired, ks.busy.time)
	}
	return view
}

// Get returns the filter with that name, or nil.
func (v View) Get(db uint8, name []byte) *Filter { return v.At(Key{db, borrow(name)}) }

// borrow views a name as a string, which must not be kept. A conversion would copy a long name to the heap.
func borrow(name []byte) string { return unsafe.String(unsafe.SliceData(name), len(name)) }

// At returns the filter at key, or nil.
func (v View) At(key Key) *Filter { return v.unexpired(v.ks.catalog.find(key)) }

// unexpired never hides a declared filter, which serves until an entry puts an unbuilt one in its place.
func (v View) unexpired(f *Filter) *Filter {
	if f != nil && f.deadline != 0 && f.deadline <= v.expired && v.Declared(f.Key()) == nil {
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
	return len(v.ks.catalog.filters(db)), v.ks.deadlines.counts[db]
}

// UsedMemory is the bytes that count against the limit.
func (v View) UsedMemory() int64 { return v.ks.memory.used() }

// UsedMemory is [View.UsedMemory] at this moment.
func (ks *Keyspace) UsedMemory() (used int64) {
	ks.Read(func(v View) { used = v.UsedMemory() })
	return used
}

// UsedHeap is the part of [Keyspace.UsedMemory] that stands for memory on the Go heap.
func (ks *Keyspace) UsedHeap() (used int64) {
	ks.Read(func(v View) { used = v.UsedMemory() - ks.memory.pool.Mapped() })
	return used
}

// Scan returns about count filters and the cursor to go on from. It starts and
// ends with cursor 0, and meets each key that exists throughout at least once.
func (v View) Scan(db uint8, cursor uint64, count int) (filters iter.Seq[*Filter], next uint64) {
	found, next := v.ks.catalog.scan(db, cursor, count)
	return func(yield func(*Filter) bool) {
		for _, f := range found {
			if v.paced {
				v.ks.worked(itemsPerKey)
			}
			if v.unexpired(f) != nil && !yield(f) {
				return
			}
		}
	}, next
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
