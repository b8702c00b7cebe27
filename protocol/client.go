package protocol

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/outbox"
	"github.com/weir/weir/protocol/command"
	"github.com/weir/weir/protocol/resp"
)

// streamingSize is how much unread input shows that a client is streaming.
const streamingSize = 64 << 10

// client joins one socket to a pipeline. One goroutine at a time uses it, but for life, output and charged.
type client struct {
	server *Server
	socket *outbox.Conn
	conn   net.Conn // the socket, or TLS over it
	began  time.Duration

	in       resp.Reader
	session  *command.Session
	pipeline pipeline
	output   output
	life     lifecycle

	charged       atomic.Int64 // bytes, to the server's total
	heard         bool         // input came in this interval
	withheldFor   int          // intervals; see retries.go
	unwatchServer func() bool
}

func newClient(s *Server, socket outbox.Socket, config *tls.Config) (*client, error) {
	box, err := outbox.New(socket, &s.buffered)
	c := &client{server: s, socket: box, conn: box, began: s.uptime(), session: s.NewSession(command.Unauthenticated)}
	if config != nil {
		c.conn = tls.Server(box, config)
	}
	c.output = output{socket: box, conn: c.conn, life: &c.life, overBudget: s.overBudget}
	c.session.ID, c.session.Connection, c.session.Tracking.Sink = s.stats.connections.Add(1), c, &c.output
	c.pipeline = pipeline{
		session: c.session, life: &c.life, output: &c.output,
		pipelineEnv: &s.pipelineEnv, logSlow: c.logSlow,
	}
	c.logOut()
	c.publishNow()
	return c, err
}

// clientOf is for the handlers of this package, which only its own sessions reach.
func clientOf(s *command.Session) *client { return s.Connection.(*client) }

func pipelineOf(s *command.Session) *pipeline { return &clientOf(s).pipeline }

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
		c.life.stop(closing, failed) // so that the client gets to read the alert
	}
	return err == nil
}

// live serves the connection to its end. While that is idle it waits on a new
// goroutine, whose stack is a fraction of one that has run commands.
func (c *client) live() {
	idle := c.serve()
	if !idle {
		c.close()
		return
	}
	c.server.handlers.Go(func() {
		c.socket.AwaitInput()
		c.live()
	})
}

// serve returns when the connection has ended, or has been silent for an interval.
func (c *client) serve() (idle bool) {
	defer c.pipeline.contain()
	for intervals := 1; ; intervals++ {
		c.heard = false
		c.setReadDeadline(time.Now().Add(idleInterval))
		err := c.receive()
		if !errors.Is(err, os.ErrDeadlineExceeded) || c.life.state() != serving {
			break
		}
		c.reviewRefusal()
		if !c.heard || intervals%intervalsPerTrim == 0 {
			c.trim()
		}
		if !c.heard {
			c.setReadDeadline(time.Time{})
			return true
		}
	}
	if len(c.session.Out.Bytes) > 0 {
		c.Flush() // replies that were withheld
	}
	if c.life.reason() == evicted && c.life.state() < closing {
		c.refuse(errBuffers)
	}
	return false
}

func (c *client) setReadDeadline(deadline time.Time) {
	_ = c.socket.SetReadDeadline(deadline)
	if c.life.state() != serving {
		_ = c.socket.SetReadDeadline(time.Now()) // the first call may have undone an interrupt
	}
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

// serveBatch reads once, runs the requests that are then whole, and writes once.
func (c *client) serveBatch(input io.Reader) error {
	if c.life.state() != serving {
		return io.EOF
	}
	if err := c.in.Fill(input); err != nil {
		return err
	}
	c.heard = true
	if c.life.reason() == killed {
		return io.EOF
	}
	// A client that streams never makes its goroutine wait, and on one core nobody else would be heard.
	if c.in.Unread() >= streamingSize {
		c.server.yielder.YieldIfCrowded(1)
	}
	err := c.pipeline.serve(&c.in)
	if !c.withholdsReplies() {
		c.Flush()
	}
	if c.server.overBudget() {
		c.trim()
	}
	if err != nil {
		c.refuse(err)
	}
	if c.life.state() >= closing {
		return io.EOF
	}
	return nil
}

// refuse sends a last error.
func (c *client) refuse(err error) {
	c.in, c.pipeline.transaction = resp.Reader{}, transaction{}
	c.trim()
	c.session.Fail(err)
	c.output.interrupt(failed) // a TLS handshake may still be to come
	c.life.stop(closing, failed)
	c.Flush()
}

// Flush sends the replies so far, and waits if the client is far behind in reading them.
func (c *client) Flush() bool {
	c.server.stats.commands.Add(c.pipeline.accepted)
	c.pipeline.accepted = 0
	err := c.write()
	c.account()
	if c.life.reason() == evicted && c.socket.Pending() > 0 {
		err = errBuffers
	}
	if err == nil {
		err = c.awaitReader()
	}
	if err != nil {
		c.life.stop(broken, failed)
	}
	return c.life.state() < closing
}

// HungUp implements [filter.Client].
func (c *client) HungUp() bool { return c.socket.HungUp() }

func (c *client) write() (err error) {
	c.output.mu.Lock()
	defer c.output.mu.Unlock()
	c.publish()
	c.session.Out.Bytes, err = c.output.write(c.session.Out.Bytes)
	return err
}

func (c *client) awaitReader() error {
	mostPending := maxPendingOutput
	if c.session.Role == command.Unauthenticated {
		mostPending = smallHolding
	}
	err := c.socket.Await(mostPending, stallTime)
	if err != nil {
		c.server.Logger.Warn("closing a connection that does not read its replies", "client", c.address())
		c.output.drop(failed)
	}
	return err
}

func (c *client) close() {
	c.server.dismiss(c)
	defer c.unwatchServer()
	c.charge(0)
	if c.life.state() == handedOff {
		return
	}
	if secure, ok := c.conn.(*tls.Conn); ok && c.socket.Pending() == 0 {
		_ = secure.CloseWrite()
	}
	err := c.socket.Await(0, stallTime)
	if err == nil && c.life.state() == closing {
		c.socket.Linger(closingGrace)
	}
	_ = c.socket.Close()
}
