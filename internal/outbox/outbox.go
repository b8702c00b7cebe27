// Package outbox makes writes to a socket return at once. A client may send a
// long pipeline before it reads a reply, and would deadlock with a server that
// stopped reading whenever it could not write.
package outbox

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrStalled means that the peer has stopped reading.
var ErrStalled = errors.New("the peer does not read its replies")

const (
	blockSize = 32 << 10
	noFD      = -1
)

// Socket is a TCP or Unix connection.
type Socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// Conn is a socket whose Write queues what the kernel will not take yet.
type Conn struct {
	Socket
	raw      syscall.RawConn
	pending  atomic.Int64
	total    *atomic.Int64
	progress chan struct{}

	mu    sync.Mutex
	fd    int // while Receive keeps it open, and otherwise noFD
	queue [][]byte
	err   error
}

// New wraps a socket. Queued bytes are counted in total while they last.
func New(socket Socket, total *atomic.Int64) (*Conn, error) {
	raw, err := socket.SyscallConn()
	return &Conn{Socket: socket, raw: raw, total: total, progress: make(chan struct{}, 1), fd: noFD}, err
}

// Write sends or queues all of data. It is safe for concurrent use.
func (c *Conn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sent := 0
	switch {
	case c.err != nil || c.Pending() > 0:
	case c.fd != noFD:
		sent = send(c.fd, data)
	default:
		sent, c.err = c.sendIfOpen(data)
	}
	if c.err != nil {
		return 0, c.err
	}
	if sent < len(data) {
		c.enqueue(data[sent:])
	}
	return len(data), nil
}

func (c *Conn) sendIfOpen(data []byte) (sent int, err error) {
	err = c.raw.Write(func(fd uintptr) bool {
		sent = send(int(fd), data)
		return true
	})
	return sent, err
}

// send writes what the kernel will take now. Whatever the error, drain will meet it again.
func send(fd int, data []byte) int {
	n, _ := write(fd, data)
	return max(n, 0)
}

func (c *Conn) enqueue(data []byte) {
	if c.Pending() == 0 {
		go c.drain()
	}
	for c.count(len(data)); len(data) > 0; {
		if len(c.queue) == 0 || len(c.queue[len(c.queue)-1]) == blockSize {
			c.queue = append(c.queue, make([]byte, 0, blockSize))
		}
		last := &c.queue[len(c.queue)-1]
		n := min(len(data), blockSize-len(*last))
		*last, data = append(*last, data[:n]...), data[n:]
	}
}

func (c *Conn) count(bytes int) {
	c.total.Add(int64(bytes))
	c.pending.Add(int64(bytes))
}

func (c *Conn) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue) > 0 {
		block := c.queue[0]
		c.queue[0], c.queue = nil, c.queue[1:]
		if c.err == nil {
			c.mu.Unlock()
			_, err := c.Socket.Write(block)
			c.mu.Lock()
			c.err = err
		}
		c.count(-len(block))
		select {
		case c.progress <- struct{}{}:
		default:
		}
	}
}

// Pending is the number of bytes queued.
func (c *Conn) Pending() int { return int(c.pending.Load()) }

// Await returns once no more than so many bytes are queued, or with ErrStalled
// if the peer takes none for as long as patience. One goroutine at a time may call it.
func (c *Conn) Await(most int, patience time.Duration) error {
	for c.Pending() > most {
		select {
		case <-c.progress:
		case <-time.After(patience):
			return ErrStalled
		}
	}
	return nil
}

// Receive calls handle whenever there may be input, until that or the read
// deadline gives an error. Handle reads once, and must not close the socket.
//
// After a short read it waits at once, where Read would spend a system call on
// learning that nothing more has come. The price is that an end of input that
// came with the last bytes is noticed only by the next call, so set a deadline.
func (c *Conn) Receive(handle func(io.Reader) error) (err error) {
	closedErr := c.raw.Control(func(fd uintptr) {
		c.setFD(int(fd))
		defer c.setFD(noFD)
		err = c.receive(handle)
	})
	return cmp.Or(closedErr, err)
}

func (c *Conn) setFD(fd int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fd = fd
}

func (c *Conn) receive(handle func(io.Reader) error) error {
	var input rawInput
	var err error
	waitErr := c.raw.Read(func(fd uintptr) bool {
		for input = (rawInput{fd: int(fd)}); !input.drained; {
			err = handle(&input)
			if err != nil && !input.empty {
				return true
			}
		}
		err = nil
		return false
	})
	return cmp.Or(waitErr, err)
}

type rawInput struct {
	fd             int
	drained, empty bool
}

func (r *rawInput) Read(buffer []byte) (int, error) {
	n, err := read(r.fd, buffer)
	r.drained = n < len(buffer)
	switch {
	case err != nil:
		r.empty = errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR)
		return 0, err
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

// AwaitInput returns once a Read would, without needing a buffer.
func (c *Conn) AwaitInput() {
	_ = c.raw.Read(func(fd uintptr) bool {
		var peeked [1]byte
		_, _, err := syscall.Recvfrom(int(fd), peeked[:], syscall.MSG_PEEK)
		return !errors.Is(err, syscall.EAGAIN)
	})
}

// HungUp reports whether the peer has ended its output, even if some of that is unread.
// It does not wait, and is safe for concurrent use.
func (c *Conn) HungUp() bool {
	var events int16
	closedErr := c.raw.Control(func(fd uintptr) {
		polled := []unix.PollFd{{Fd: int32(fd), Events: hangUpEvents}}
		_, _ = unix.Poll(polled, 0) // a failure reports no events
		events = polled[0].Revents
	})
	return closedErr != nil || events&hangUpEvents != 0
}

// Linger ends the output and briefly discards input. Closing with input
// unread resets the connection, and the peer could lose the last reply.
func (c *Conn) Linger(patience time.Duration) {
	if c.CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(patience)) == nil {
		_, _ = io.Copy(io.Discard, c.Socket)
	}
}
