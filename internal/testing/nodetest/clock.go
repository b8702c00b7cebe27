package nodetest

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/server"
)

// Clock is the real one, but can skip ahead. To a server whose Config has its Now, that time has truly passed.
type Clock struct{ ahead atomic.Int64 }

// Now reads the clock.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// Skip lets a span pass at once, and has the nodes do what their timers would have.
func (c *Clock) Skip(t testing.TB, span time.Duration, nodes ...*server.Node) {
	t.Helper()
	c.ahead.Add(int64(span))
	for _, n := range nodes {
		require.NoError(t, n.Keyspace.ExpireDue())
	}
}

// StartSkipping runs a server, and returns a function that lets time pass for it.
func StartSkipping(t testing.TB, config server.Config) (_ Node, skip func(time.Duration)) {
	clock := new(Clock)
	config.Clock = clock.Now
	n := StartWith(t, config)
	return n, func(span time.Duration) { clock.Skip(t, span, n.Node) }
}
