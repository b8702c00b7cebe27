package protocol

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/protocol/command"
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

const errBuffers = command.Error("OOM the buffers of all clients together would pass 'maxmemory-clients'")

func (c *client) held() int { return c.in.Held() + c.session.Held() + c.pipeline.held() }

func (c *client) trim() {
	c.in.Trim()
	c.pipeline.trim()
	c.session.Trim()
	c.charge(c.held())
}

// charge sets the connection's share of the server's total.
func (c *client) charge(bytes int) {
	if more := int64(bytes) - c.charged.Load(); more != 0 {
		c.server.buffered.Add(more)
		c.charged.Add(more)
	}
}

func (s *Server) excess() int64 { return s.buffered.Load() - s.MaxClientMemory }

func (s *Server) overBudget() bool { return s.excess() > 0 }

func (c *client) holding() int64 { return c.charged.Load() + int64(c.socket.Pending()) }

// account follows each write. Spare room in buffers is no reason to close a connection, as it can be trimmed.
func (c *client) account() {
	c.charge(c.held())
	if c.server.overBudget() && c.in.Unread()+c.pipeline.transaction.size+c.socket.Pending() > smallHolding {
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
		if bytes := c.holding(); c.life.reason() == evicted {
			excess -= bytes // on its way out
		} else if bytes > smallHolding {
			holders = append(holders, holder{c, bytes})
		}
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	for ; excess > 0 && len(holders) > 0; holders = holders[1:] {
		h := holders[0]
		s.Logger.Warn("closing a connection to stay within maxmemory-clients", "client", h.address(), "bytes", h.bytes)
		h.output.interrupt(evicted)
		if h.socket.Pending() > 0 {
			h.output.drop(evicted) // the error could not get past its unread replies anyway
		}
		excess -= h.bytes
	}
}
