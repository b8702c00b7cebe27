package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"
)

type fixture struct {
	credentials Credentials
	client      Client
	address     string
	checked     atomic.Int64
	received    chan *raftpb.Message
}

func serve(t *testing.T) *fixture {
	credentials, err := NewCredentials("one secret")
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	f := &fixture{
		credentials: credentials, client: NewClient(credentials, new(net.Dialer).DialContext),
		address: listener.Addr().String(), received: make(chan *raftpb.Message, 1000),
	}
	server := &Server{
		Credentials: credentials, Logger: slog.New(slog.DiscardHandler),
		Check: func(route Route) error {
			f.checked.Add(1)
			if route.From == 13 {
				return Refusal("never")
			}
			return nil
		},
		Handlers: map[string]Handler{"/echo": func(_ context.Context, _ Route, body io.Reader) (any, error) {
			text, err := io.ReadAll(body)
			return string(text), err
		}},
		Receive: func(_ Route, messages []*raftpb.Message) {
			for _, m := range messages {
				f.received <- m
			}
		},
	}
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(t.Context(), listener) })
	t.Cleanup(serving.Wait)
	return f
}

// tapped copies what is written, and can stop passing anything on.
type tapped struct {
	net.Conn
	tap   io.Writer
	stuck *atomic.Bool
}

func (c tapped) Write(data []byte) (int, error) {
	_, _ = c.tap.Write(data)
	if c.stuck.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func (c tapped) Read(into []byte) (n int, err error) {
	for n, err = c.Conn.Read(into); err == nil && c.stuck.Load(); {
		n, err = c.Conn.Read(into)
	}
	return n, err
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func TestTrafficIsEncrypted(t *testing.T) {
	t.Parallel()
	f, seen := serve(t), new(lockedBuffer)
	f.client = NewClient(f.credentials, func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := net.Dial(network, address)
		return tapped{conn, seen, new(atomic.Bool)}, err
	})
	var reply string
	require.NoError(t, f.client.Upload(t.Context(), f.address, "/echo", Route{}, strings.NewReader("a customer's id"), &reply))
	assert.Equal(t, "a customer's id", reply)
	assert.NotEmpty(t, seen.String())
	assert.NotContains(t, seen.String(), "customer")
	assert.Equal(t, Refusal("never"), f.client.Call(t.Context(), f.address, "/echo", Route{From: 13}, nil, &reply))
}

func TestBothSidesNeedTheSecret(t *testing.T) {
	t.Parallel()
	f := serve(t)
	other, err := NewCredentials("another secret")
	require.NoError(t, err)
	call := func(config *tls.Config) error {
		return NewClient(Credentials{config}, new(net.Dialer).DialContext).Call(t.Context(), f.address, "/echo", Route{}, nil, new(string))
	}
	require.ErrorIs(t, call(other.tls), ErrUnauthenticated)
	for _, certificates := range [][]tls.Certificate{nil, other.tls.Certificates} {
		trusting := f.credentials.tls.Clone()
		trusting.Certificates = certificates
		require.Error(t, call(trusting))
	}
	assert.Zero(t, f.checked.Load())
}

func TestALinkDialsAgainWhenItsStreamIsStuck(t *testing.T) {
	t.Parallel()
	f, stuck := serve(t), new(atomic.Bool)
	var dials atomic.Int64
	f.client = NewClient(f.credentials, func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := net.Dial(network, address)
		if dials.Add(1) == 1 {
			conn = tapped{conn, io.Discard, stuck}
		}
		return conn, err
	})
	links := &Links{
		Client: f.client, Locate: func(uint64) (string, Route) { return f.address, Route{} },
		Prepare: func(*raftpb.Message) bool { return true }, Lost: func(uint64, error) {},
	}
	t.Cleanup(links.Wait)
	links.Send(t.Context(), &raftpb.Message{Index: new(uint64(1))})
	assert.EqualValues(t, 1, (<-f.received).GetIndex())
	stuck.Store(true)
	require.Eventually(t, func() bool {
		links.Send(t.Context(), &raftpb.Message{Index: new(uint64(2))})
		return len(f.received) > 0
	}, time.Minute, 50*time.Millisecond)
	assert.EqualValues(t, 2, (<-f.received).GetIndex())
}
