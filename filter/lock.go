package filter

import "sync"

// maxUndoSize is the most memory that slabs keep in old lines for a snapshot
// before writers wait for that to catch up.
const maxUndoSize = 32 << 20

// A contentsLock guards a keyspace's contents. Whoever changes them holds both
// of its mutexes. A reader shares only readers, and a snapshot takes only
// writers, so that those two never wait for each other. See pause.go for long changes.
type contentsLock struct {
	writers sync.Mutex
	readers sync.RWMutex

	undoSize  func() int64 // called under writers
	undoFreed sync.Cond    // broadcast as a snapshot advances
}

func (l *contentsLock) init(undoSize func() int64) {
	l.undoSize, l.undoFreed.L = undoSize, &l.writers
}

// Lock takes the lock for a change.
func (l *contentsLock) Lock() {
	l.writers.Lock()
	for l.undoSize() > maxUndoSize {
		l.undoFreed.Wait()
	}
	l.readers.Lock()
}

// Unlock ends the change.
func (l *contentsLock) Unlock() {
	l.readers.Unlock()
	l.writers.Unlock()
}
