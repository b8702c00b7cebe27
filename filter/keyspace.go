package filter

import (
	"sync/atomic"
	"time"
)

// Databases is the number of databases.
const Databases = 16

// Key names a filter.
type Key struct {
	DB   uint8
	Name string
}

// Listener hears of changes as they apply, before any reader can see them.
// Where it is given an index, that is the keyspace's at the change.
type Listener interface {
	// Changed follows every write to a key, except a flush.
	Changed(Key)
	// Replaced means that the key now names another filter, or none.
	Replaced(key Key, index uint64)
	// Offered reports items that a client asked to add, whatever came of it.
	Offered(key Key, items [][]byte, index uint64)
	// Flushed means that the databases from first to last were emptied.
	Flushed(first, last uint8, index uint64)
}

// Keyspace holds every filter. It is safe for concurrent use.
type Keyspace struct {
	log         Log
	listener    Listener
	interpreter Interpreter
	committer   committer
	lastID      atomic.Uint64 // given to a stored record or slab
	withheld    atomic.Bool
	steady      steadyClock
	slots       atomic.Pointer[SlotTable] // the header's
	following   followingCell

	lock contentsLock // guards all below
	contents
	staging stagingArea
	blank   bool  // between Clear and Refill
	tx      Tx    // reused by each Apply
	busy    *Busy // from an entry's first pause to its end
	pacer   pacer
	mirrors mirrorSet
}

// New returns an empty keyspace that changes through log.
func New(log Log, maxMemory int64, clock func() time.Time) *Keyspace {
	ks := &Keyspace{log: log, listener: noListener{}, committer: committer{appender: log, clock: clock}}
	ks.lock.init(ks.memory.pool.UndoSize)
	ks.pacer.init()
	ks.following.changed = make(chan struct{}, 1)
	ks.memory.pool.OnStep = ks.stepInEntry
	ks.deadlines.earlier = make(chan struct{}, 1)
	ks.turns.onEarlier = ks.deadlines.signalEarlier
	ks.steady.init(clock)
	ks.memory.limit.Store(maxMemory)
	ks.staging = newStagingArea(&ks.memory)
	return ks
}

// Listen sets the listener. Call it before the first change.
func (ks *Keyspace) Listen(listener Listener) { ks.listener = listener }

// Spool returns an empty temporary file beside the log.
func (ks *Keyspace) Spool() (Spool, error) { return ks.log.Spool() }

// MaxMemory is the limit, in bytes, past which nothing is created or grown.
func (ks *Keyspace) MaxMemory() int64 { return ks.memory.limit.Load() }

// SetMaxMemory changes the limit. No filter is ever evicted to meet it.
func (ks *Keyspace) SetMaxMemory(bytes int64) { ks.memory.limit.Store(bytes) }

// Commit sets the entry's time and memory limit, makes it durable and applies it.
// If observe is not nil it runs, perhaps on another goroutine, while the entry is applied.
func (ks *Keyspace) Commit(entry *Entry, observe func(*Tx)) error {
	entry.MemoryLimit = ks.memory.entryLimit()
	if ks.equalGrowth.mayDouble(entry.Mutations) && ks.Level() >= doublingLevel {
		entry.Rules = max(entry.Rules, doublingLevel)
	}
	if ks.involvesRebuild(entry.Mutations) && ks.Level() >= SecondLevel {
		entry.Rules = max(entry.Rules, SecondLevel)
	}
	if !ks.committer.inGroup() {
		entry.Steady = ks.SteadyTime()
	}
	err := ks.committer.commit(entry, observe)
	if err != nil {
		ks.noteRefusedAdds(entry, err)
	}
	return err
}

// involvesRebuild reports whether a mutation claims a rebuild, or moves or copies a filter
// that has had one, as a script may. The second level's rules differ from the first's for those.
func (ks *Keyspace) involvesRebuild(mutations []Mutation) (found bool) {
	check := func(key Key) {
		ks.Read(func(v View) {
			f := v.At(key)
			found = found || f != nil && f.extras != nil && (f.extras.rebuild != nil || f.extras.rebuilt != nil)
		})
	}
	for _, m := range mutations {
		switch m := m.(type) {
		case *ClaimRebuild, *Script:
			return true
		case *Copy:
			check(m.From)
		case *Rename:
			check(m.From)
		}
	}
	return found
}

// Do commits one mutation and returns its count, or why it was refused.
func (ks *Keyspace) Do(m Mutation) (int64, error) {
	var result Result
	err := ks.Commit(&Entry{Mutations: []Mutation{m}}, func(tx *Tx) { result = tx.Next() })
	if err != nil {
		return 0, err
	}
	return result.N, result.Err
}

// Close frees every filter. Nothing may use the keyspace afterwards.
func (ks *Keyspace) Close() {
	ks.lock.Lock()
	defer ks.lock.Unlock()
	ks.destroyAll(0, Databases-1)
	ks.staging.freeStored()
	ks.pacer.yielder.Close()
}

type noListener struct{}

func (noListener) Changed(Key)                   {}
func (noListener) Replaced(Key, uint64)          {}
func (noListener) Offered(Key, [][]byte, uint64) {}
func (noListener) Flushed(uint8, uint8, uint64)  {}
