package protocol

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/protocol/resp"
)

// tracker knows who may have cached what, and tells them when it changes. As
// in Redis, it goes by name alone, whatever the database.
type tracker struct {
	// writer is the client whose entry is being applied. The keyspace's lock guards it.
	writer *client
	active atomic.Bool

	mu           sync.Mutex
	subscribers  map[*client]*subscriber
	broadcasters map[*subscriber]struct{}
	readers      map[string]map[*subscriber]struct{}
	nameBytes    int
}

type subscriber struct {
	client *client
	trackingMode
	names map[string]struct{}
}

func (t *tracker) start(c *client, mode trackingMode) {
	c.tracking.on, c.tracking.trackingMode = true, mode
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.subscribers == nil {
		t.subscribers, t.broadcasters = map[*client]*subscriber{}, map[*subscriber]struct{}{}
		t.readers = map[string]map[*subscriber]struct{}{}
	}
	if t.subscribers[c] == nil {
		t.subscribers[c] = &subscriber{client: c, names: map[string]struct{}{}}
	}
	if t.subscribers[c].trackingMode = mode; mode.broadcast {
		t.broadcasters[t.subscribers[c]] = struct{}{}
	}
	t.active.Store(true)
}

func (t *tracker) stop(c *client) {
	if !c.tracking.on {
		return
	}
	c.tracking = tracking{}
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.subscribers[c]
	for name := range s.names {
		t.unregister(s, name)
	}
	c.dropPushes()
	delete(t.subscribers, c)
	delete(t.broadcasters, s)
	t.active.Store(len(t.subscribers) > 0)
}

func (t *tracker) register(c *client, key []byte) {
	const maxNameBytes = 64 << 20
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.subscribers[c]
	if _, known := s.names[string(key)]; known {
		return
	}
	// To stay within bounds, make clients forget some key.
	for name := range t.readers {
		if len(t.readers) < maxTrackedKeys && t.nameBytes < maxNameBytes {
			break
		}
		t.tellReaders(name, nil)
	}
	name := string(key)
	if t.readers[name] == nil {
		t.readers[name] = map[*subscriber]struct{}{}
	}
	t.readers[name][s], s.names[name] = struct{}{}, struct{}{}
	t.nameBytes += len(name)
}

func (t *tracker) unregister(s *subscriber, name string) {
	delete(s.names, name)
	if delete(t.readers[name], s); len(t.readers[name]) == 0 {
		delete(t.readers, name)
	}
	t.nameBytes -= len(name)
}

func (t *tracker) invalidate(name string) {
	if !t.active.Load() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tellReaders(name, t.writer)
	for s := range t.broadcasters {
		if slices.ContainsFunc(s.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			s.tell(name, t.writer)
		}
	}
}

func (t *tracker) tellReaders(name string, writer *client) {
	for s := range t.readers[name] {
		t.unregister(s, name)
		s.tell(name, writer)
	}
}

func (s *subscriber) tell(name string, writer *client) {
	if !s.noLoop || s.client != writer {
		message := invalidation()
		message.Strings(name)
		s.client.push(message.Bytes)
	}
}

func (t *tracker) invalidateAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	message := invalidation()
	message.Null()
	for c, s := range t.subscribers {
		clear(s.names)
		c.push(message.Bytes)
	}
	clear(t.readers)
	t.nameBytes = 0
}

func (t *tracker) interruptAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for c := range t.subscribers {
		c.interrupt()
	}
}

func invalidation() *resp.Writer {
	message := &resp.Writer{RESP3: true}
	message.Push(2)
	message.String("invalidate")
	return message
}

func (t *tracker) size() (clients, keys int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.subscribers), len(t.readers)
}
