// Package lease decides who may query the database for an item that a cache lacks.
//
// A lease lets one token load an item while others wait. A mark says that the
// database lacked it. Both belong to a key's name, live in bounded memory, and
// are never stored: losing one costs a query, and nothing else.
//
// A mark must never hide a row. So a lease is voided by any add of its item,
// and a void lease leaves no mark:
//
//	reader: Check -> Load, finds no row ............................ Done(missing)
//	writer:                             commits the row, Offered
//
// Had Done come first, Offered would have cleared the mark. Nothing here tells
// a waiter what a load found, as that load may be older than the waiter's row.
package lease

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/filter"
)

// Limits bound a table's memory, in bytes.
type Limits struct {
	// Marks past this evict the oldest of the key that has the most.
	Marks int
	// Leases past this are refused. No key may hold more than remains free.
	Leases int
	// Counts is for keys with neither. The least recently used is forgotten.
	Counts int
}

// DefaultLimits are stated in docs/guard.md.
var DefaultLimits = Limits{Marks: 64 << 20, Leases: 64 << 20, Counts: 8 << 20}

// What each record costs beside its text, with its share of maps and queues.
const (
	guardSize  = 424
	markSize   = 200
	leaseSize  = 320
	holderSize = 128
)

// textSize allows for the allocator's rounding.
func textSize[T string | []byte](text T) int { return len(text) + len(text)/4 }

// Table holds a server's marks and leases. It is safe for concurrent use.
type Table struct {
	limits Limits
	uptime func() time.Duration
	seed   maphash.Seed
	inUse  atomic.Bool // some key has a guard, or is followed

	mu     sync.Mutex
	used   Limits
	guards map[filter.Key]*guard
	recent *guard // the last that was found, as calls tend to name one key
	// A followed key keeps this state even while it has no guard.
	followed map[filter.Key]*followed
	// All keys share these two. A map never shrinks, so one for each key would escape the limits.
	entries map[name]*entry
	holders map[name]*holder
	alike   map[likeness]*list[entry] // for keys that fold

	idle       list[guard]   // with no entries, least recently used first
	fullest    queue[*guard] // with marks
	expiring   queue[*entry]
	sweeper    sweeper
	lapses     [4096]lapse
	acquittals [1024]acquittal
	epochs     uint64
}

// name is an item or a token, whole, as equal hashes do not make equal items.
type name struct {
	guard *guard
	text  string
}

// guard is one key's state.
type guard struct {
	key filter.Key
	// epoch changes whenever a row may have been created.
	epoch   uint64
	counts  Counts
	sampler sampler
	folds   bool // as of the last Check

	marks, leases         list[entry] // oldest first
	markBytes, leaseBytes int
	loads                 int

	idle link[guard]
	slot
}

func (g *guard) size() int   { return guardSize + textSize(g.key.Name) }
func (g *guard) rank() int64 { return -int64(g.markBytes) }

// entry is a lease, or a mark if it has no holder.
type entry struct {
	name
	deadline time.Duration // an uptime
	link     link[entry]
	slot

	alike  *alikeLink // if its key folds
	holder *holder
	ended  chan struct{} // made for the first waiter
	void   bool          // its item may have been created since it was granted
	passed bool          // a trusted filter let its item through
	audit  bool          // a trusted filter rejected its item
}

func (e *entry) rank() int64 { return int64(e.deadline) }

// New returns an empty table. Uptime is the time since some start, which must never go back.
func New(limits Limits, uptime func() time.Duration) *Table {
	return &Table{
		limits: limits, uptime: uptime, seed: maphash.MakeSeed(),
		guards: map[filter.Key]*guard{}, entries: map[name]*entry{}, holders: map[name]*holder{},
		followed: map[filter.Key]*followed{}, alike: map[likeness]*list[entry]{},
	}
}

func (t *Table) find(db uint8, key []byte) *guard {
	if g := t.recent; g == nil || g.key.DB != db || g.key.Name != string(key) {
		t.recent = t.guards[filter.Key{DB: db, Name: string(key)}]
	}
	return t.recent
}

// open finds or makes a key's guard, and keeps it from being forgotten until it is settled.
func (t *Table) open(db uint8, key []byte) *guard {
	g := t.find(db, key)
	if g == nil {
		g = &guard{key: filter.Key{DB: db, Name: string(key)}}
		t.guards[g.key] = g
		t.newEpoch(g)
		t.inUse.Store(true)
	}
	t.wake(g)
	return g
}

func (t *Table) wake(g *guard) {
	if g.idle.owner != nil {
		t.idle.remove(&g.idle)
		t.used.Counts -= g.size()
	}
}

// settle lists a guard as idle if it has nothing but its counts.
func (t *Table) settle(g *guard) {
	if g.marks.len+g.leases.len > 0 || g.idle.owner != nil {
		return
	}
	t.idle.push(&g.idle, g)
	for t.used.Counts += g.size(); t.used.Counts > t.limits.Counts; {
		t.forget(t.idle.first())
	}
}

func (t *Table) forget(g *guard) {
	t.wake(g)
	delete(t.guards, g.key)
	t.recent = nil
	t.noteUse()
}

func (t *Table) noteUse() { t.inUse.Store(len(t.guards)+len(t.followed) > 0) }

func (t *Table) newEpoch(g *guard) {
	t.epochs++
	g.epoch = t.epochs
}

func (t *Table) insert(e *entry, into *list[entry]) {
	t.entries[e.name] = e
	into.push(&e.link, e)
	t.expiring.add(e)
	if e.guard.folds {
		t.listAlike(e)
	}
}

func (t *Table) remove(e *entry, from *list[entry]) {
	delete(t.entries, e.name)
	from.remove(&e.link)
	t.expiring.remove(e)
	t.unlistAlike(e)
}
