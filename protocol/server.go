// Package protocol serves a node's commands over the Redis protocol.
//
//	socket -> resp.Reader -> pipeline -> command.Session -> output -> socket
//	                                                          ^
//	                                   invalidations, from any goroutine
//
// A connection parses all that one read returned into steps, runs them under
// one lock or one fsync, and writes once. Replies leave in the order of their
// requests, and a read sees every write before it on its connection.
//
// The commands here are those about connections: logging in, transactions,
// CLIENT, INFO and SHUTDOWN. Package command has the rest.
package protocol

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/outbox"
	"github.com/weir/weir/internal/yield"
	"github.com/weir/weir/protocol/command"
)

// Options configure a server's connections.
type Options struct {
	Logger  *slog.Logger
	Version string
	// Password, if set, is needed for any command. ReadPassword allows only lookups.
	Password, ReadPassword string
	MaxClients             int
	// MaxClientMemory bounds the buffers of all connections together. 0 means 1 GiB.
	MaxClientMemory int64
	// HandshakeTimeout bounds a TLS handshake. 0 means ten seconds.
	HandshakeTimeout time.Duration
	// Shutdown asks for a stop. The connection that asked should be closed once it is complete.
	Shutdown func(asker net.Conn)
	// Sharer is nil if no memory can be shared.
	Sharer Sharer
}

// Server answers clients. Until SetLoaded, commands that need data get LOADING.
type Server struct {
	Options
	*command.Env
	pipelineEnv
	stats    stats
	buffered atomic.Int64 // bytes in all connections' buffers
	yielder  yield.Yielder

	stop context.CancelFunc // ends ctx, at Close

	mu       sync.Mutex // guards clients
	clients  map[int64]*client
	handlers sync.WaitGroup
}

type stats struct {
	connections, rejectedConnections, commands atomic.Int64
	failedHandshakes, failedLogins             atomic.Int64
}

// NewServer returns a server for a node's commands, which becomes the keyspace's listener.
func NewServer(node command.Options, options Options) *Server {
	s := &Server{Options: options, clients: map[int64]*client{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.MaxClientMemory = cmp.Or(s.MaxClientMemory, 1<<30)
	s.logger, s.started, s.maxReply = s.Logger, time.Now(), min(maxBatchReply, s.MaxClientMemory)
	facts := map[string]string{"maxclients": strconv.Itoa(s.MaxClients), "maxmemory-clients": strconv.FormatInt(s.MaxClientMemory, 10)}
	maps.Copy(facts, node.Facts)
	node.Facts, node.Logger = facts, s.Logger
	s.Env = command.NewEnv(s.ctx, node, newTable())
	return s
}

func newTable() *command.Table {
	return command.NewTable(command.Hosted{
		Transactions: transactionCommands(),
		Connection:   append(connectionCommands(), clientCommand(), localCommand()),
		Server:       []*command.Command{infoCommand(), shutdownCommand()},
	})
}

//go:generate go run ./reference ../docs/commands.md

// Reference is a Markdown table for each family of commands.
func Reference() string { return newTable().Reference() }

// CutOff closes the connections that track keys, as their caches would miss the group's writes.
func (s *Server) CutOff() { s.Tracker.DisconnectAll() }

// Serve accepts TCP or Unix connections in the background until Close, which
// closes the listener. With a configuration, they speak TLS.
func (s *Server) Serve(listener net.Listener, config *tls.Config) {
	context.AfterFunc(s.ctx, func() { _ = listener.Close() })
	s.handlers.Go(func() {
		for {
			socket, err := listener.Accept()
			if err == nil {
				s.handlers.Go(func() { s.serve(socket.(outbox.Socket), config) })
				continue
			}
			if errors.Is(err, net.ErrClosed) {
				return
			}
			s.Logger.Error("cannot accept a connection", "error", err)
			select { // most likely out of file descriptors, which takes time to pass
			case <-time.After(100 * time.Millisecond):
			case <-s.ctx.Done():
			}
		}
	})
}

func (s *Server) serve(socket outbox.Socket, config *tls.Config) {
	c, err := newClient(s, socket, config)
	if err != nil {
		_ = socket.Close()
		return
	}
	c.unwatchServer = context.AfterFunc(s.ctx, func() { c.output.interrupt(serverClosing) })
	switch {
	case !s.admit(c):
		s.stats.rejectedConnections.Add(1)
		c.refuse(command.Error("ERR max number of clients reached"))
		c.close()
	case c.handshake():
		c.live()
	default:
		c.close()
	}
}

func (s *Server) admit(c *client) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.clients) >= s.MaxClients {
		return false
	}
	s.clients[c.session.ID] = c
	return true
}

func (s *Server) dismiss(c *client) {
	c.session.Close()
	if s.Sharer != nil {
		s.Sharer.Leave(c.session.ID)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, c.session.ID)
}

// Close stops listening, answers the requests already read, and closes every connection.
func (s *Server) Close() {
	s.stop()
	s.handlers.Wait()
	s.Drain()
	s.yielder.Close()
}
