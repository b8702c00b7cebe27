// Package tracking tells clients when a key that they may have cached changes,
// as CLIENT TRACKING asks.
//
//	a read:  Register(subscriber, key), and then the lookup
//	a write: Invalidate(key) -> Sink.Push, once for each subscriber that read it
//
// Both run under the keyspace's lock, so no write falls between a registration
// and its lookup. A client may be told to forget too much, but never too
// little, as a cached "absent" would then hide a row. As in Redis, keys go by
// name alone, whatever the database.
package tracking

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Past these bounds, clients are told to forget some key. docs/configuration.md states them.
const (
	maxKeys      = 1 << 20
	maxNameBytes = 64 << 20
)

// Tracker knows who may have cached what. Its zero value is ready, and it is safe for concurrent use.
type Tracker struct {
	// Writer is the subscriber whose write is being applied, for NOLOOP. The keyspace's lock guards it.
	Writer *Subscriber

	active atomic.Bool // there is a subscriber, so a write must take the mutex

	mu           sync.Mutex
	subscribers  map[*Subscriber]struct{}
	broadcasters map[*Subscriber]struct{}
	readers      map[string]map[*Subscriber]struct{}
	nameBytes    int
}

// Start turns a subscriber's tracking on, or changes its mode.
func (t *Tracker) Start(s *Subscriber, mode Mode) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.subscribers == nil {
		t.subscribers, t.broadcasters = map[*Subscriber]struct{}{}, map[*Subscriber]struct{}{}
		t.readers = map[string]map[*Subscriber]struct{}{}
	}
	if !s.On {
		s.names = map[string]struct{}{}
	}
	s.On, s.Mode = true, mode
	t.subscribers[s] = struct{}{}
	if mode.Broadcast {
		t.broadcasters[s] = struct{}{}
	}
	t.active.Store(true)
}

// Stop turns a subscriber's tracking off, if it is on.
func (t *Tracker) Stop(s *Subscriber) {
	if !s.On {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for name := range s.names {
		t.unregister(s, name)
	}
	s.Sink.DropPushes()
	*s = Subscriber{Sink: s.Sink}
	delete(t.subscribers, s)
	delete(t.broadcasters, s)
	t.active.Store(len(t.subscribers) > 0)
}

// Register notes that a subscriber, whose tracking is on, is about to read a key.
func (t *Tracker) Register(s *Subscriber, key []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := s.names[string(key)]; known {
		return
	}
	for name := range t.readers {
		if len(t.readers) < maxKeys && t.nameBytes < maxNameBytes {
			break
		}
		t.tellReaders(name, nil)
	}
	name := string(key)
	if t.readers[name] == nil {
		t.readers[name] = map[*Subscriber]struct{}{}
	}
	t.readers[name][s], s.names[name] = struct{}{}, struct{}{}
	t.nameBytes += len(name)
}

func (t *Tracker) unregister(s *Subscriber, name string) {
	delete(s.names, name)
	delete(t.readers[name], s)
	if len(t.readers[name]) == 0 {
		delete(t.readers, name)
	}
	t.nameBytes -= len(name)
}

// Invalidate tells those who read a key, or who listen to a prefix of its name, that it has changed.
func (t *Tracker) Invalidate(name string) {
	if !t.active.Load() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tellReaders(name, t.Writer)
	for s := range t.broadcasters {
		if slices.ContainsFunc(s.Prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			s.tell(name, t.Writer)
		}
	}
}

func (t *Tracker) tellReaders(name string, writer *Subscriber) {
	for s := range t.readers[name] {
		t.unregister(s, name)
		s.tell(name, writer)
	}
}

// InvalidateAll tells every subscriber to forget everything.
func (t *Tracker) InvalidateAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	message := invalidation()
	message.Null()
	for s := range t.subscribers {
		clear(s.names)
		s.Sink.Push(message.Bytes)
	}
	clear(t.readers)
	t.nameBytes = 0
}

// DisconnectAll ends every subscriber's connection, for when changes would go unnoticed.
func (t *Tracker) DisconnectAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for s := range t.subscribers {
		s.Sink.Disconnect()
	}
}

// Size counts the subscribers, and the keys that they have read.
func (t *Tracker) Size() (subscribers, keys int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.subscribers), len(t.readers)
}
