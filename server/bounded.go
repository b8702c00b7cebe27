package server

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/outbox"
)

// queueingListener accepts a client only while it can have a slot. The others wait
// in the kernel's queue, where they hold no descriptor. Listeners may share slots.
type queueingListener struct {
	net.Listener
	slots  chan struct{} // holds a token for each open connection, and for each Accept under way
	closed chan struct{}
	close  func() error
}

func newQueueingListener(listener net.Listener, slots chan struct{}) net.Listener {
	closed := make(chan struct{})
	return &queueingListener{listener, slots, closed, sync.OnceValue(func() error {
		close(closed)
		return listener.Close()
	})}
}

func (l *queueingListener) Accept() (net.Conn, error) {
	select {
	case l.slots <- struct{}{}:
	case <-l.closed:
		return nil, net.ErrClosed
	}
	conn, err := l.Listener.Accept()
	if err != nil {
		<-l.slots
		return nil, err
	}
	return &slotSocket{Socket: conn.(outbox.Socket), slots: l.slots}, nil
}

func (l *queueingListener) Close() error { return l.close() }

// slotSocket gives back its slot when it is closed.
type slotSocket struct {
	outbox.Socket
	slots   chan struct{}
	release sync.Once
}

func (s *slotSocket) Close() error {
	defer s.release.Do(func() { <-s.slots })
	return s.Socket.Close()
}

// evictingListener keeps to its limit by closing the connection that has been silent
// for longest. It suits peers that connect again by themselves. If new connections
// had to wait instead, idle ones could shut out health checks and a group's members.
type evictingListener struct {
	net.Listener
	limit int
	clock atomic.Int64 // counts reads, which orders them

	mu       sync.Mutex
	accepted int
	open     map[*evictableConn]struct{}
}

func newEvictingListener(listener net.Listener, limit int) net.Listener {
	return &evictingListener{Listener: listener, limit: limit, open: map[*evictableConn]struct{}{}}
}

func (l *evictingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	accepted := &evictableConn{Conn: conn, listener: l}
	if evicted := l.add(accepted); evicted != nil {
		_ = evicted.Close() // Whoever serves it sees the error.
	}
	return accepted, nil
}

// add returns the connection that has to go, if there are too many with the new one.
// Those that have never sent a byte go first, but the newest are spared, to give them time to speak.
func (l *evictingListener) add(conn *evictableConn) (evicted *evictableConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accepted++
	conn.number = l.accepted
	if len(l.open) >= l.limit {
		older := slices.DeleteFunc(slices.Collect(maps.Keys(l.open)), func(c *evictableConn) bool { return c.number > l.accepted-l.limit/2 })
		evicted = slices.MinFunc(older, func(a, b *evictableConn) int {
			return cmp.Or(cmp.Compare(a.lastRead.Load(), b.lastRead.Load()), cmp.Compare(a.number, b.number))
		})
	}
	l.open[conn] = struct{}{}
	return evicted
}

type evictableConn struct {
	net.Conn
	listener *evictingListener
	number   int          // in the order of acceptance
	lastRead atomic.Int64 // by the listener's clock, or 0 for never
}

func (c *evictableConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if n > 0 {
		c.lastRead.Store(c.listener.clock.Add(1))
	}
	return n, err
}

func (c *evictableConn) Close() error {
	c.listener.mu.Lock()
	delete(c.listener.open, c)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}
