package protocol

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/outbox"
	"github.com/weir/weir/protocol/resp"
)

// farewell is how long a closing connection gets to take its last replies.
const farewell = 2 * time.Second

const streamingSize = 64 << 10

// client is one connection. One goroutine at a time uses it, but for what mu guards.
type client struct {
	server *Server
	id     int64
	socket *outbox.Conn
	conn   net.Conn // the socket, or TLS over it
	in     resp.Reader
	out    resp.Writer

	unwatchServer func() bool

	role         role
	db           uint8
	acceptsStale bool        // by READONLY
	closing      bool        // after the replies so far
	broken       bool        // replies were lost, so nothing more may run
	handedOff    bool        // to whoever stops the server
	killed       atomic.Bool // by CLIENT KILL
	interrupted  atomic.Bool
	activity     activity

	buffers
	pipeline
	transaction transaction
	tracking    tracking
	dump        dumpCursor
	backup      backupSession
	found       []bool

	mu      sync.Mutex
	labels  labels
	profile profile
	replies bool // some are not yet written, so pushes must wait
	pushes  []byte
}

type labels struct{ name, library, libraryVersion string }

func newClient(s *Server, socket outbox.Socket, config *tls.Config) (*client, error) {
	box, err := outbox.New(socket, &s.buffered)
	c := &client{server: s, id: s.stats.connections.Add(1), socket: box, conn: box}
	if config != nil {
		c.conn = tls.Server(box, config)
	}
	c.observer = c.observe
	c.logOut()
	c.activity.began = s.uptime()
	c.publishNow()
	return c, err
}

// handshake starts TLS, if the connection speaks it, and reports whether to go on.
func (c *client) handshake() bool {
	secure, ok := c.conn.(*tls.Conn)
	if !ok {
		return true
	}
	s := c.server
	ctx, cancel := context.WithTimeout(s.ctx, cmp.Or(s.HandshakeTimeout, 10*time.Second))
	defer cancel()
	err := secure.HandshakeContext(ctx)
	if err != nil && !errors.Is(err, io.EOF) && s.ctx.Err() == nil { // a health check connects and hangs up
		s.stats.failedHandshakes.Add(1)
		s.Logger.Warn("a TLS handshake failed", "client", c.socket.RemoteAddr(), "error", err)
		c.closing = true // so that the client gets to read the alert
	}
	return err == nil
}

// live serves the connection to its end. While that is idle it waits on a new
// goroutine, whose stack is a fraction of one that has run commands.
func (c *client) live() {
	if idle := c.serve(); !idle {
		c.close()
		return
	}
	c.server.handlers.Go(func() {
		c.socket.AwaitInput()
		c.live()
	})
}

func (c *client) serve() (idle bool) {
	defer c.contain()
	for intervals := 1; ; intervals++ {
		c.heard = false
		c.setReadDeadline(time.Now().Add(idleInterval))
		if err := c.receive(); !errors.Is(err, os.ErrDeadlineExceeded) || c.interrupted.Load() {
			break
		}
		if !c.heard || intervals%intervalsPerTrim == 0 {
			c.trim()
		}
		if !c.heard {
			c.setReadDeadline(time.Time{})
			return true
		}
	}
	if c.evicted.Load() && !c.closing {
		c.refuse(errBuffers)
	}
	return false
}

// receive serves batches until the read deadline or the connection's end.
func (c *client) receive() (err error) {
	if _, secure := c.conn.(*tls.Conn); !secure {
		return c.socket.Receive(c.serveBatch)
	}
	for err == nil {
		err = c.serveBatch(c.conn)
	}
	return err
}

func (c *client) serveBatch(input io.Reader) error {
	if c.interrupted.Load() {
		return io.EOF
	}
	if err := c.in.Fill(input); err != nil {
		return err
	}
	if c.heard = true; c.killed.Load() {
		return io.EOF
	}
	// A client that streams never makes its goroutine wait, and on one core nobody else would be heard.
	if c.in.Unread() >= streamingSize {
		c.server.yielder.YieldIfCrowded(1)
	}
	err := c.acceptAll()
	c.run()
	c.transaction.outliveBuffer()
	if c.flush(); c.server.excess() > 0 {
		c.trim()
	}
	if err != nil {
		c.refuse(err)
	}
	if c.closing {
		return io.EOF
	}
	return nil
}

// contain keeps a handler's panic to its own connection.
func (c *client) contain() {
	if cause := recover(); cause != nil {
		c.server.Logger.Error("closing a connection after a panic", "cause", cause, "stack", string(debug.Stack()))
		c.out.Bytes, c.closing, c.broken = nil, true, true
	}
}

// refuse sends a last error.
func (c *client) refuse(err error) {
	c.in, c.transaction = resp.Reader{}, transaction{}
	c.trim()
	c.fail(err)
	c.interrupt() // a TLS handshake may still be to come
	c.closing = true
	c.flush()
}

// flush sends the replies so far, and waits if the client is far behind in reading them.
func (c *client) flush() {
	c.server.stats.commands.Add(c.accepted)
	c.accepted = 0
	err := c.write()
	if c.account(); c.evicted.Load() && c.socket.Pending() > 0 {
		err = errBuffers
	}
	if err == nil {
		if err = c.socket.Await(c.mostPending(), stallTime); err != nil {
			c.server.Logger.Warn("closing a connection that does not read its replies", "client", c.address())
			c.dropOutput()
		}
	}
	if err != nil {
		c.closing, c.broken = true, true
	}
}

func (c *client) mostPending() int {
	if c.role == stranger {
		return smallHolding
	}
	return maxPendingOutput
}

// write queues the replies, and then the pushes that overtook them.
func (c *client) write() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.publish()
	c.out.Bytes, c.pushes, c.replies = append(c.out.Bytes, c.pushes...), nil, false
	if len(c.out.Bytes) > 0 {
		_, err = c.conn.Write(c.out.Bytes)
	}
	c.out.Bytes = c.out.Bytes[:0]
	return err
}

// push sends a message from any goroutine. It must not pass a reply that was
// worked out before it, or the client would cache that reply for good. If it
// cannot be sent the connection ends, which makes a client drop its cache.
func (c *client) push(message []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.socket.Pending()+len(c.pushes) > 2*maxPendingOutput || c.socket.Pending() > smallHolding && c.server.excess() > 0:
		c.interrupt()
	case c.replies:
		c.pushes = append(c.pushes, message...)
	default:
		if _, err := c.conn.Write(message); err != nil {
			c.interrupt()
		}
	}
}

// dropPushes follows the end of tracking, after which the connection may speak RESP2.
func (c *client) dropPushes() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pushes = nil
}

func (c *client) holdPushes() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replies = true
}

// interrupt, from any goroutine, makes the connection end once it has answered what it has read.
func (c *client) interrupt() {
	if !c.interrupted.Swap(true) {
		_ = c.socket.SetWriteDeadline(time.Now().Add(farewell))
	}
	_ = c.socket.SetReadDeadline(time.Now())
}

func (c *client) dropOutput() {
	c.interrupt()
	_ = c.socket.SetWriteDeadline(time.Now())
}

func (c *client) close() {
	c.server.dismiss(c)
	defer c.unwatchServer()
	if c.charge(0); c.handedOff {
		return
	}
	if secure, ok := c.conn.(*tls.Conn); ok && c.socket.Pending() == 0 {
		_ = secure.CloseWrite()
	}
	if c.socket.Await(0, stallTime) == nil && c.closing && !c.broken {
		c.socket.Linger(farewell)
	}
	_ = c.socket.Close()
}

func (c *client) key(name []byte) filter.Key { return filter.Key{DB: c.db, Name: string(name)} }
