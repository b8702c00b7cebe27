package protocol

import (
	"net"
	"sync"
	"time"

	"github.com/weir/weir/internal/outbox"
)

// closingGrace is how long a closing connection gets to take its last replies.
const closingGrace = 2 * time.Second

// output is the side of a connection that other goroutines reach: to push an
// invalidation, to list it, or to stop it. It is the session's tracking.Sink.
type output struct {
	socket *outbox.Conn
	conn   net.Conn // the socket, or TLS over it
	life   *lifecycle
	// overBudget reports whether all connections together hold too much memory.
	overBudget func() bool
	grace      sync.Once

	mu      sync.Mutex
	pending bool // some replies are not yet written, so pushes must wait
	pushes  []byte
	labels  labels
	profile profile
}

type labels struct{ name, library, libraryVersion string }

// holdPushes comes before replies are worked out, and lasts until they are written.
func (o *output) holdPushes() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending = true
}

// write queues the replies, and then the pushes that overtook them. It returns
// the emptied buffer, and needs the mutex.
func (o *output) write(replies []byte) (_ []byte, err error) {
	replies, o.pushes, o.pending = append(replies, o.pushes...), nil, false
	if len(replies) > 0 {
		_, err = o.conn.Write(replies)
	}
	return replies[:0], err
}

// Push sends a message. It must not pass a reply that was worked out before it,
// or the client would cache that reply for good. If it cannot be sent the
// connection ends, which makes a client drop its cache.
func (o *output) Push(message []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch unsent := o.socket.Pending(); {
	case unsent+len(o.pushes) > 2*maxPendingOutput || unsent > smallHolding && o.overBudget():
		o.Disconnect()
	case o.pending:
		o.pushes = append(o.pushes, message...)
	default:
		if _, err := o.conn.Write(message); err != nil {
			o.Disconnect()
		}
	}
}

// DropPushes follows the end of tracking, after which the connection may speak RESP2.
func (o *output) DropPushes() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pushes = nil
}

// Disconnect ends a connection whose cache cannot be kept right.
func (o *output) Disconnect() { o.interrupt(cacheAtRisk) }

// interrupt makes the connection end once it has answered what it has read.
func (o *output) interrupt(why reason) {
	o.life.stop(draining, why)
	o.grace.Do(func() { _ = o.socket.SetWriteDeadline(time.Now().Add(closingGrace)) })
	_ = o.socket.SetReadDeadline(time.Now())
}

// drop makes the connection end without sending what is queued.
func (o *output) drop(why reason) {
	o.interrupt(why)
	_ = o.socket.SetWriteDeadline(time.Now())
}
