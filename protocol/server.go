// Package protocol serves a keyspace over the Redis protocol.
//
// A connection parses all that one read returned into steps, runs them under
// one lock or one fsync, and writes once. pipeline.go has that loop, table.go
// the commands, and each family of commands has a file.
package protocol

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/lease"
	"github.com/weir/weir/internal/outbox"
	"github.com/weir/weir/internal/yield"
	"github.com/weir/weir/persist"
)

// Storage is the part of the log that administrators control.
type Storage interface {
	backupSource
	Save() error
	SaveSoon()
	Stats() persist.Stats
	EverySecond() bool
	SetEverySecond(bool) error
}

// Options configure a server.
type Options struct {
	Keyspace *filter.Keyspace
	Storage  Storage
	Rebuilds Rebuilds
	Group    Group // nil on a lone server
	Logger   *slog.Logger
	Version  string
	// Password, if set, is needed for any command. ReadPassword allows only lookups.
	Password, ReadPassword string
	MaxClients             int
	// MaxClientMemory bounds the buffers of all connections together. 0 means 1 GiB.
	MaxClientMemory int64
	// HandshakeTimeout bounds a TLS handshake. 0 means ten seconds.
	HandshakeTimeout time.Duration
	// Salt draws each new filter's salt.
	Salt func() uint64
	// Facts are settings that CONFIG GET shows and nothing changes, such as the port.
	Facts map[string]string
	// Shutdown asks for a stop. The connection that asked should be closed once it is complete.
	Shutdown func(asker net.Conn)
}

// Server answers clients. Until SetLoaded, commands that need data get LOADING.
type Server struct {
	Options
	table    table
	defaults atomic.Pointer[defaults]
	tracker  tracker
	leases   *lease.Table
	dumps    dumps
	loaded   atomic.Bool
	started  time.Time
	stats    stats
	buffered atomic.Int64 // bytes in all connections' buffers
	slowLog  slowLog
	yielder  yield.Yielder

	ctx  context.Context // ends at Close
	stop context.CancelFunc

	mu       sync.Mutex // guards clients, and makes each CONFIG SET atomic
	clients  map[int64]*client
	handlers sync.WaitGroup
}

type stats struct {
	connections, rejectedConnections, commands atomic.Int64
	failedHandshakes, failedLogins             atomic.Int64
}

// NewServer returns a server, which becomes the keyspace's listener.
func NewServer(options Options) *Server {
	s := &Server{Options: options, table: newTable(), started: time.Now(), clients: map[int64]*client{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.MaxClientMemory = cmp.Or(s.MaxClientMemory, 1<<30)
	s.defaults.Store(firstDefaults())
	s.slowLog.configure(slowLogSettings{threshold: 10000, limit: 128})
	s.leases = lease.New(lease.DefaultLimits, time.Now)
	context.AfterFunc(s.ctx, s.leases.Close)
	s.Keyspace.Listen(listener{s})
	return s
}

// SetLoaded opens the keyspace to clients.
func (s *Server) SetLoaded() { s.loaded.Store(true) }

// Loaded reports whether the keyspace is open to clients.
func (s *Server) Loaded() bool { return s.loaded.Load() }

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
	c.unwatchServer = context.AfterFunc(s.ctx, c.interrupt)
	switch {
	case !s.admit(c):
		s.stats.rejectedConnections.Add(1)
		c.refuse(replyError("ERR max number of clients reached"))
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
	s.clients[c.id] = c
	return true
}

func (s *Server) dismiss(c *client) {
	s.tracker.stop(c)
	c.backup.close()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, c.id)
}

// Close stops listening, answers the requests already read, and closes every connection.
func (s *Server) Close() {
	s.stop()
	s.handlers.Wait()
	s.yielder.Close()
}
