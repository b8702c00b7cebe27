package protocol

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"github.com/weir/weir/filter"
)

// A connection's buffers grow to suit its traffic, and shrink again every few
// seconds. If all connections together pass their budget, buffers are no longer
// kept between batches, and a connection that still holds much is closed.

const (
	smallHolding = 64 << 10
	trimInterval = 3 * time.Second
)

const errBuffers = replyError("OOM the buffers of all clients together would pass 'maxmemory-clients'")

type buffers struct {
	charged int  // to the server's total
	trimDue bool // the read deadline is set, to trim at
}

// fill reads more requests, and reports whether to go on.
func (c *client) fill() bool {
	for {
		err := c.in.Fill(c.conn)
		if !errors.Is(err, os.ErrDeadlineExceeded) || c.interrupted.Load() {
			return err == nil
		}
		c.trim()
		c.trimDue = false
		c.setReadDeadline(time.Time{})
	}
}

func (c *client) setReadDeadline(deadline time.Time) {
	if _ = c.socket.SetReadDeadline(deadline); c.interrupted.Load() {
		c.interrupt() // again, as this may have undone it
	}
}

func (c *client) held() int {
	return c.in.Held() + cap(c.out.Bytes) + cap(c.found) + cap(c.steps)*int(unsafe.Sizeof(step{})) + c.transaction.size
}

func (c *client) charge(bytes int) {
	if bytes != c.charged {
		c.server.buffered.Add(int64(bytes - c.charged))
		c.charged = bytes
	}
}

func (c *client) trim() {
	c.in.Trim()
	c.out.Bytes, c.found, c.steps, c.entry = nil, nil, nil, filter.Entry{}
	c.charge(c.held())
}

func (s *Server) overBudget() bool { return s.buffered.Load() > s.MaxClientMemory }

// account follows each batch.
func (c *client) account() error {
	const notWorthTrimming = 8 << 10
	if c.charge(c.held()); c.server.overBudget() {
		if c.trim(); c.server.overBudget() && c.charged+c.socket.Pending() > smallHolding {
			return errBuffers
		}
	}
	if c.charged > notWorthTrimming && !c.trimDue {
		c.trimDue = true
		c.setReadDeadline(time.Now().Add(trimInterval))
	}
	return nil
}
