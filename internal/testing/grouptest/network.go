package grouptest

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Outside is where the connections through a Proxy come from.
const Outside = "outside"

// Network joins nodes by their names, and can be made to fail. It reaches only the addresses that it was given.
type Network struct {
	mu     sync.Mutex
	rng    *rand.Rand
	hosts  map[string]string
	cuts   map[[2]string]bool
	delay  time.Duration
	loss   float64
	broken map[*conn]struct{}
	paused map[string]chan struct{} // closed on resuming
}

// NewNetwork returns a network without faults.
func NewNetwork(seed uint64) *Network {
	return &Network{
		rng: rand.New(rand.NewPCG(seed, 0)), hosts: map[string]string{}, cuts: map[[2]string]bool{},
		broken: map[*conn]struct{}{}, paused: map[string]chan struct{}{},
	}
}

// Host gives a name its real address, or with "" takes it away, and with it every connection that the host had.
func (n *Network) Host(name, address string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.hosts[name] = address
}

// Cut makes the connections that one name opens to another swallow everything.
func (n *Network) Cut(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts[[2]string{from, to}] = true
}

// Degrade delays each write by up to a given time, and loses a share of them together with their connections.
func (n *Network) Degrade(delay time.Duration, loss float64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.delay, n.loss = delay, loss
}

// Pause holds all that goes to or from a name until resume, and loses none of it, as if the host were frozen.
func (n *Network) Pause(name string) (resume func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	resumed := make(chan struct{})
	n.paused[name] = resumed
	return func() { close(resumed) }
}

// Heal ends every fault but a pause. Connections that have swallowed something are reset.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.broken {
		_ = c.Close()
	}
	clear(n.broken)
	clear(n.cuts)
	n.delay, n.loss = 0, 0
}

func (n *Network) newRNG() *rand.Rand {
	n.mu.Lock()
	defer n.mu.Unlock()
	return rand.New(rand.NewPCG(n.rng.Uint64(), 0))
}

var errUnreachable = errors.New("the test's network has no route there")

// Dialer dials for the host that now has that name.
func (n *Network) Dialer(from, fromAddress string) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, to string) (net.Conn, error) {
		n.mu.Lock()
		c := &conn{network: n, names: [2]string{from, to}, addresses: [2]string{fromAddress, n.hosts[to]}}
		down := c.dead() || n.cuts[c.names]
		n.mu.Unlock()
		if down {
			return nil, errUnreachable
		}
		var err error
		if c.Conn, err = new(net.Dialer).DialContext(ctx, network, c.addresses[1]); err != nil {
			return nil, err
		}
		return c, nil
	}
}

type conn struct {
	net.Conn
	network          *Network
	names, addresses [2]string
}

func (c *conn) dead() bool {
	hosts := c.network.hosts
	return c.addresses[1] == "" || hosts[c.names[0]] != c.addresses[0] || hosts[c.names[1]] != c.addresses[1]
}

func (c *conn) awaitResume() {
	for _, name := range c.names {
		c.network.mu.Lock()
		resumed := c.network.paused[name]
		c.network.mu.Unlock()
		if resumed != nil {
			<-resumed
		}
	}
}

// nextFault decides whether the next bytes are delayed, dropped, or met with a reset.
func (c *conn) nextFault() (delay time.Duration, swallowed, reset bool) {
	c.awaitResume()
	n := c.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cuts[c.names] {
		n.broken[c] = struct{}{}
	}
	_, swallowed = n.broken[c]
	return time.Duration(n.rng.Float64() * float64(n.delay)), swallowed, c.dead() || n.rng.Float64() < n.loss
}

func (c *conn) Write(data []byte) (int, error) {
	delay, swallowed, reset := c.nextFault()
	switch {
	case reset:
		return len(data), c.Close()
	case swallowed:
		return len(data), nil
	case delay > 0:
		<-time.After(delay)
	}
	return c.Conn.Write(data)
}

func (c *conn) Read(into []byte) (int, error) {
	for {
		n, err := c.Conn.Read(into)
		if _, swallowed, reset := c.nextFault(); reset {
			return 0, errors.Join(errUnreachable, c.Close())
		} else if !swallowed {
			return n, err
		} else if err != nil {
			return 0, err
		}
	}
}

// Proxy returns a real address that leads through the network to a name, for a node in another process.
func (n *Network) Proxy(t testing.TB, to string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go n.forward(t.Context(), client, to)
		}
	}()
	return listener.Addr().String()
}

func (n *Network) forward(ctx context.Context, client net.Conn, to string) {
	defer client.Close()
	server, err := n.Dialer(Outside, "")(ctx, "tcp", to)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
