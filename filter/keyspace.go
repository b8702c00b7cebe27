// Package filter is weir's keyspace: named Bloom and cuckoo filters in
// numbered databases, under one memory limit.
//
// A [Keyspace] is read through a [View], and changes only by a [Mutation]:
//
//	Commit -> Log (durable) -> Apply
//
// Live traffic and recovery run the same Apply, which must reach the same
// state from the same entries. So a mutation carries all that it needs (time,
// salts, defaults, the memory limit) and looks at no clock and no setting.
//
// A *Filter is valid only while the View that returned it is open: its memory
// may be unmapped right after.
package filter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/slab"
)

// Databases is the number of databases.
const Databases = 16

// Key names a filter.
type Key struct {
	DB   uint8
	Name string
}

// Listener hears of changes as they apply, before any reader can see them.
type Listener interface {
	// Changed follows every write to a key, except a flush.
	Changed(Key)
	// Replaced means that the key now names another filter, or none.
	Replaced(Key)
	// Offered reports items that a client asked to add, whatever came of it.
	Offered(key Key, items [][]byte)
	// Flushed means that the databases from first to last were emptied.
	Flushed(first, last uint8)
}

// Keyspace holds every filter. It is safe for concurrent use.
type Keyspace struct {
	log      Log
	appender Appender // the log, or a group
	member   uint64
	clock    func() time.Time
	listener Listener

	maxMemory atomic.Int64
	reserved  atomic.Int64 // by filters being built outside Apply
	lastID    atomic.Uint64

	// Apply holds both locks. A snapshot takes only writers, so that readers never wait for it.
	writers   sync.Mutex
	readers   sync.RWMutex
	undoFreed sync.Cond

	header    header
	databases [Databases]database
	deadlines deadlines
	stamps    stamps
	earlier   chan struct{} // the first deadline moved
	pool      slab.Pool
	overhead  int64 // memory in keys and bookkeeping, beside the pool's
	staged    map[uint64]*Staged
	claims    map[Key]struct{} // some may have ended since
	unsaved   unsaved
	blank     bool
	tx        Tx
}

// New returns an empty keyspace that changes through log.
func New(log Log, maxMemory int64, clock func() time.Time) *Keyspace {
	ks := &Keyspace{
		log:      log,
		appender: log,
		clock:    clock,
		listener: deaf{},
		earlier:  make(chan struct{}, 1),
		staged:   map[uint64]*Staged{},
	}
	ks.undoFreed.L = &ks.writers
	ks.maxMemory.Store(maxMemory)
	return ks
}

// Listen sets the listener. Call it before the first change.
func (ks *Keyspace) Listen(listener Listener) { ks.listener = listener }

// Spool returns an empty temporary file beside the log.
func (ks *Keyspace) Spool() (Spool, error) { return ks.log.Spool() }

// MaxMemory is the limit, in bytes, past which nothing is created or grown.
func (ks *Keyspace) MaxMemory() int64 { return ks.maxMemory.Load() }

// SetMaxMemory changes the limit. No filter is ever evicted to meet it.
func (ks *Keyspace) SetMaxMemory(bytes int64) { ks.maxMemory.Store(bytes) }

// Commit stamps the entry, makes it durable and applies it. If observe is not
// nil it runs, perhaps on another goroutine, while the entry is applied.
func (ks *Keyspace) Commit(entry *Entry, observe func(*Tx)) error {
	entry.Time = ks.stamps.take(ks.clock)
	defer ks.stamps.release()
	entry.MemoryLimit = ks.maxMemory.Load() - ks.reserved.Load()
	var err error
	if entry.Level() > ReleasedLevel {
		err = entry.CheckLevel(ks.Level())
	}
	if err == nil {
		err = ks.appender.Append(entry, observe)
	}
	if err != nil {
		ks.noteRefusedAdds(entry, err)
	}
	return err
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
	ks.lock()
	defer ks.unlock()
	ks.clear(0, Databases-1)
	for _, staged := range ks.staged {
		staged.filter.release()
	}
	clear(ks.staged)
}

func (ks *Keyspace) lock() {
	ks.writers.Lock()
	for ks.pool.UndoSize() > maxUndoSize {
		ks.undoFreed.Wait()
	}
	ks.readers.Lock()
}

func (ks *Keyspace) unlock() {
	ks.readers.Unlock()
	ks.writers.Unlock()
}

type deaf struct{}

func (deaf) Changed(Key)           {}
func (deaf) Replaced(Key)          {}
func (deaf) Offered(Key, [][]byte) {}
func (deaf) Flushed(uint8, uint8)  {}
