package filter

import (
	"sync"
	"time"

	"github.com/weir/weir/internal/yield"
)

// An entry can take seconds: to copy a gigabyte, to compact a table, or to remove a
// million keys. It keeps other writers out throughout, but pauses for readers:
//
//	writers' lock  |=========================================|
//	readers' lock  |=====| |=====| |=====| |=====| |=========|
//	readers of other keys ^       ^       ^       ^
//	readers of the keys written so far, and of all keys       ^
//
// The entry stays atomic, as a reader in a pause meets only keys that it has
// yet to write to, and so comes before it. Two kinds of work are not even writes:
//
//   - Keys that have expired by the entry's time are hidden all at once, and then freed.
//   - A flush takes its databases away at once. If it is the entry's last
//     mutation, every reader may come after the entry while their filters are freed.
//
// The clock decides only when to pause, which changes nothing that an entry does.

const (
	// longestStretch is how long work goes on between two pauses.
	longestStretch = time.Millisecond
	// The clock is read after each step of work. One is this many items, or fewer keys.
	itemsPerStep = 2048
	itemsPerKey  = 16
)

// A pacer cuts the work that is done under the writers' lock into stretches. That lock guards it.
type pacer struct {
	items   int       // since the last step
	began   time.Time // of this stretch, or zero before its first step
	stretch time.Duration
	giveWay func() // lets others run, even on one core
	yielder yield.Yielder
}

func (p *pacer) init() {
	p.stretch, p.giveWay = longestStretch, func() { p.yielder.YieldIfCrowded(1) }
}

func (p *pacer) restart() { p.items, p.began = 0, time.Time{} }

// worked counts items, or other work in their terms, and may pause. The caller holds the writers'
// lock. Within an entry, every key outside its writeSet must be fit for readers.
func (ks *Keyspace) worked(items int) {
	ks.pacer.items += items
	if ks.pacer.items >= itemsPerStep {
		ks.step()
	}
}

func (ks *Keyspace) step() {
	p := &ks.pacer
	p.items = 0
	if p.began.IsZero() {
		p.began = time.Now()
	}
	if time.Since(p.began) < p.stretch {
		return
	}
	if ks.tx.entry != nil {
		ks.tx.pause()
	} else {
		p.giveWay()
	}
	p.began = time.Now()
}

// GiveWay is called by a long read between its steps. If the reader holds the writers' lock, it may let other readers in.
func (v View) GiveWay() {
	if v.paced {
		v.ks.step()
	}
}

// stepInEntry is for the pool, whose slabs are also written to outside any entry.
func (ks *Keyspace) stepInEntry() {
	if ks.tx.entry != nil {
		ks.step()
	}
}

// Busy is the keys that readers must wait for, as an entry has yet to finish writing to them.
type Busy struct {
	keys      map[Key]struct{}
	databases [Databases]bool

	// The rest is set for an entry that has paused.
	time    int64
	ended   chan struct{}
	waiting sync.WaitGroup // readers that have yet to get in after it
}

// Has reports whether a reader of that key would have to wait.
func (b *Busy) Has(db uint8, name []byte) bool {
	_, written := b.keys[Key{db, borrow(name)}]
	return written || b.databases[db]
}

// Include adds all that an entry could write to, but for the keys that expire by its time.
func (b *Busy) Include(entry *Entry) {
	written := writeSet{databases: b.databases}
	for _, m := range entry.Mutations {
		written.add(m)
		switch m := m.(type) {
		case *Delete:
			written.keys = append(written.keys, m.Keys...)
		case *Script:
			written.addDatabases(0, Databases-1)
		}
	}
	b.take(&written)
}

func (b *Busy) take(written *writeSet) {
	if b.keys == nil {
		b.keys = map[Key]struct{}{}
	}
	for _, key := range written.keys {
		b.keys[key] = struct{}{}
	}
	b.databases = written.databases
	written.forgetKeys()
}

// writeSet is what an entry has written to, or is writing to. Listing a
// key costs next to nothing, and only an entry that pauses has to index them.
type writeSet struct {
	keys      []Key // since the last pause
	databases [Databases]bool
	// complete means that readers may see all of the entry's writes.
	complete bool
}

func (w *writeSet) addDatabases(first, last uint8) {
	for db := first; db <= last; db++ {
		w.databases[db] = true
	}
}

// add comes before a mutation applies.
func (w *writeSet) add(m Mutation) {
	switch m := m.(type) {
	case *Add:
		w.addKey(m.Key)
	case *DeleteItems:
		w.addKey(m.Key)
	case *Create:
		w.addKey(m.Key)
	case *Compact:
		w.addKey(m.Key)
	case *Expire:
		w.addKey(m.Key)
	case *Persist:
		w.addKey(m.Key)
	case *Trust:
		w.addKey(m.Key)
	case *Distrust:
		w.addKey(m.Key)
	case *TrimJournal:
		w.addKey(m.Rebuild.Key)
	case *ConfigureGuard:
		w.addKey(m.Key)
	case *LoadHeader:
		w.addKey(m.Key)
	case *LoadChunk:
		w.addKey(m.Key)
	case *LoadWhole:
		w.addKey(m.Header.Key)
	case *FillSuccessor:
		w.addKey(m.Rebuild.Key)
	case *CarryJournal:
		w.addKey(m.Rebuild.Key)
	case *Install:
		w.addKey(m.Rebuild.Key)
	case *Copy:
		w.addKey(m.To)
	case *Rename:
		w.addKey(m.From)
		w.addKey(m.To)
	case *Delete: // It adds its keys as it goes, as there may be millions.
	case *Script: // Each of its own mutations is added.
	case *Flush:
		w.addDatabases(m.First, m.Last)
	default: // The rest are rare, so it costs little to assume the most.
		w.addDatabases(0, Databases-1)
	}
}

func (w *writeSet) addKey(key Key) { w.keys = append(w.keys, key) }

func (w *writeSet) forgetKeys() {
	clear(w.keys)
	w.keys = w.keys[:0]
}

// pause lets in the readers that are waiting.
func (tx *Tx) pause() {
	ks := tx.ks
	if ks.busy == nil {
		ks.busy = &Busy{time: tx.now, ended: make(chan struct{})}
	}
	ks.busy.take(&tx.written)
	if tx.written.complete {
		ks.busy.keys, ks.busy.databases = nil, [Databases]bool{}
	}
	ks.lock.readers.Unlock()
	defer ks.lock.readers.Lock()
	ks.pacer.giveWay()
}

// end unlocks the keyspace after an entry. The readers that it kept waiting get in
// before the next one, or else a stream of long entries could keep them out for ever.
func (tx *Tx) end() {
	ks, busy := tx.ks, tx.ks.busy
	ks.mirrors.after(tx.View)
	tx.written.forgetKeys()
	tx.entry, tx.pending, tx.written, ks.busy = nil, nil, writeSet{keys: tx.written.keys}, nil
	ks.lock.readers.Unlock()
	if busy != nil {
		close(busy.ended)
		busy.waiting.Wait()
	}
	ks.lock.writers.Unlock()
}

// awaitEntry lets go of the readers' lock until the entry that has paused is over.
func (ks *Keyspace) awaitEntry() {
	busy := ks.busy
	busy.waiting.Add(1)
	defer busy.waiting.Done()
	ks.lock.readers.RUnlock()
	<-busy.ended
	ks.lock.readers.RLock()
}
