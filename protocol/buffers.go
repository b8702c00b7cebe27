package protocol

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/weir/weir/filter"
)

// A connection's buffers grow to suit its traffic, and shrink again every few
// seconds. If all connections together pass their budget, buffers are no longer
// kept between batches, and the connections that hold the most are closed.

const (
	smallHolding = 64 << 10
	trimInterval = 3 * time.Second
)

const errBuffers = replyError("OOM the buffers of all clients together would pass 'maxmemory-clients'")

type buffers struct {
	charged atomic.Int64 // to the server's total
	evicted atomic.Bool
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
	if more := int64(bytes) - c.charged.Load(); more != 0 {
		c.server.buffered.Add(more)
		c.charged.Add(more)
	}
}

func (c *client) trim() {
	c.in.Trim()
	c.out.Bytes, c.found, c.steps, c.entry = nil, nil, nil, filter.Entry{}
	c.charge(c.held())
}

// tidy follows each batch.
func (c *client) tidy() {
	const notWorthTrimming = 8 << 10
	if c.server.excess() > 0 {
		c.trim()
	}
	if c.charged.Load() > notWorthTrimming && !c.trimDue {
		c.trimDue = true
		c.setReadDeadline(time.Now().Add(trimInterval))
	}
}

func (s *Server) excess() int64 { return s.buffered.Load() - s.MaxClientMemory }

func (c *client) holding() int64 { return c.charged.Load() + int64(c.socket.Pending()) }

// account follows each write. Spare room in buffers is no reason to close a connection, as it can be trimmed.
func (c *client) account() {
	if c.charge(c.held()); c.server.excess() > 0 && c.in.Unread()+c.transaction.size+c.socket.Pending() > smallHolding {
		c.server.evictLargest()
	}
}

func (s *Server) evictLargest() {
	type holder struct {
		*client
		bytes int64
	}
	var holders []holder
	excess := s.excess()
	for _, c := range s.connected(nil) {
		if bytes := c.holding(); c.evicted.Load() {
			excess -= bytes // on its way out
		} else if bytes > smallHolding {
			holders = append(holders, holder{c, bytes})
		}
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	for ; excess > 0 && len(holders) > 0; holders = holders[1:] {
		h := holders[0]
		s.Logger.Warn("closing a connection to stay within maxmemory-clients", "client", h.address(), "bytes", h.bytes)
		h.evicted.Store(true)
		if h.interrupt(); h.socket.Pending() > 0 {
			_ = h.socket.SetWriteDeadline(time.Now()) // the error could not get past its unread replies anyway
		}
		excess -= h.bytes
	}
}
