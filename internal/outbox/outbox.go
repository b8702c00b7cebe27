// Package outbox makes writes to a socket return at once. A client may send a
// long pipeline before it reads a reply, and would deadlock with a server that
// stopped reading whenever it could not write.
package outbox

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

// ErrFull means that the peer left too much unread.
var ErrFull = errors.New("too much pending output")

// Socket is a TCP or Unix connection.
type Socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// Conn is a socket whose Write queues what the kernel will not take yet.
type Conn struct {
	Socket
	raw   syscall.RawConn
	limit int

	mu       sync.Mutex
	unsent   []byte // what tryWrite works on
	tryWrite func(fd uintptr) bool
	queue    net.Buffers
	pending  int
	err      error
	draining sync.WaitGroup
}

// New wraps a socket, queueing up to limit bytes.
func New(socket Socket, limit int) (*Conn, error) {
	raw, err := socket.SyscallConn()
	c := &Conn{Socket: socket, raw: raw, limit: limit}
	c.tryWrite = func(fd uintptr) bool {
		// Whatever the error, drain will meet it again.
		if n, err := syscall.Write(int(fd), c.unsent); err == nil {
			c.unsent = c.unsent[n:]
		}
		return true
	}
	return c, err
}

// Write sends or queues all of data. It is safe for concurrent use. Past the
// limit it closes the socket.
func (c *Conn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unsent = data; c.err == nil && c.pending == 0 {
		c.err = c.raw.Write(c.tryWrite)
	}
	if c.err == nil && len(c.unsent) > 0 {
		c.enqueue(c.unsent)
	}
	if c.unsent = nil; c.err != nil {
		return 0, c.err
	}
	return len(data), nil
}

func (c *Conn) enqueue(data []byte) {
	const leastBlock = 16 << 10
	if c.pending+len(data) > c.limit {
		c.queue, c.err = nil, ErrFull
		go c.Close() //nolint:errcheck // Close waits for a reader, who may be the caller.
		return
	}
	if last := len(c.queue) - 1; last >= 0 && len(c.queue[last])+len(data) <= cap(c.queue[last]) {
		c.queue[last] = append(c.queue[last], data...)
	} else {
		c.queue = append(c.queue, append(make([]byte, 0, max(len(data), leastBlock)), data...))
	}
	if c.pending += len(data); c.pending == len(data) {
		c.draining.Go(c.drain)
	}
}

func (c *Conn) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.pending > 0 && c.err == nil {
		blocks := c.queue
		c.queue = nil
		c.mu.Unlock()
		n, err := blocks.WriteTo(c.Socket)
		c.mu.Lock()
		if c.pending -= int(n); c.err == nil {
			c.err = err
		}
	}
}

// Pending is the number of bytes queued.
func (c *Conn) Pending() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pending
}

// Drain waits until the queue is sent, or cannot be. No Write may follow.
func (c *Conn) Drain() { c.draining.Wait() }

// Linger ends the output and briefly discards input. Closing with input
// unread resets the connection, and the peer could lose the last reply.
func (c *Conn) Linger(patience time.Duration) {
	if c.CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(patience)) == nil {
		_, _ = io.Copy(io.Discard, c.Socket)
	}
}
