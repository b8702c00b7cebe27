package protocol

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/weir/weir/filter"
)

// A connection's buffers grow to suit its traffic. They are given back when it
// is idle, and every few seconds when it is not. If all connections together pass
// their budget, buffers are no longer kept between batches, and the connections
// that hold the most are closed.

const (
	smallHolding = 64 << 10
	// The read deadline passes this often, as setting it for each read would cost more.
	idleInterval     = 50 * time.Millisecond
	intervalsPerTrim = 100
)

const errBuffers = replyError("OOM the buffers of all clients together would pass 'maxmemory-clients'")

type buffers struct {
	charged atomic.Int64 // to the server's total
	evicted atomic.Bool
	heard   bool // in this interval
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
	if c.in.Trim(); !c.transaction.open {
		c.transaction.queue = nil
	}
	c.out.Bytes, c.found, c.steps, c.entry = nil, nil, nil, filter.Entry{}
	c.charge(c.held())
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
			h.dropOutput() // the error could not get past its unread replies anyway
		}
		excess -= h.bytes
	}
}
