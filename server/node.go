// Package server wires storage, a keyspace and the protocol into one running server.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/rebuild"
	"github.com/weir/weir/group"
	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/persist"
	"github.com/weir/weir/protocol"
	"github.com/weir/weir/protocol/command"
	"github.com/weir/weir/server/fence"
	"github.com/weir/weir/server/schedule"
	"github.com/weir/weir/server/share"
)

// Config is what "weir serve" is told.
type Config struct {
	Dir        string
	Bind       []string
	Port       int // 0 picks a free one
	UnixSocket string
	MaxMemory  int64
	MaxClients int
	// MaxClientMemory bounds the buffers of all connections together.
	MaxClientMemory int64
	EverySecond     bool
	// Password allows everything, and ReadPassword only lookups.
	Password, ReadPassword string
	// TLS, if set, applies to every TCP address.
	TLS *tls.Config
	// MetricsAddr, if set, is where to serve metrics and health checks.
	MetricsAddr string
	// Unprotected allows an address other than loopback without a password.
	Unprotected bool
	Version     string
	Logger      *slog.Logger
	// Filters are kept built from their sources.
	Filters []schedule.Filter
	// Reread, if set, returns them afresh for [Node.Reload].
	Reread func() ([]schedule.Filter, error)
	// Cluster is nil unless the node speaks Redis Cluster's protocol.
	Cluster *cluster.Options
	// RereadLayout, if set, returns the file's shards afresh for [Node.Reload].
	RereadLayout func() (*cluster.Layout, error)
	// Group is nil for a lone server.
	Group *GroupConfig
	// FS, Salt and Clock replace the real file system, random salts and the keyspace's clock, in tests.
	FS    vfs.FS
	Salt  func() uint64
	Clock func() time.Time
}

// Node is a running server.
type Node struct {
	Keyspace *filter.Keyspace
	Store    *persist.Store
	Server   *protocol.Server
	Rebuilds *rebuild.Jobs
	Group    *group.Group // nil on a lone server

	config        Config
	cluster       *cluster.Cluster // or nil
	declared      declared
	gate          *fence.Gate
	hub           *share.Hub
	connections   connectionLimits
	listeners     []net.Listener
	groupListener net.Listener
	chores        sync.WaitGroup
	declaring     sync.WaitGroup // a member that has yet to start its scheduler
	askers        chan net.Conn  // the connection that sent SHUTDOWN
	fail          context.CancelCauseFunc
	stopping      context.Context
	stopMetrics   func()
}

// Start takes the directory and listens. Clients get LOADING until Load returns.
// The node is asked to stop when ctx ends.
func Start(ctx context.Context, config Config) (*Node, error) {
	if config.Salt == nil {
		config.Salt = rand.Uint64
	}
	if config.Clock == nil {
		config.Clock = time.Now
	}
	n := &Node{config: config, askers: make(chan net.Conn, 1)}
	if config.Cluster != nil {
		if err := config.checkCluster(config.Cluster.Layout, config.Filters); err != nil {
			return nil, err
		}
	}
	if err := n.fitToProcess(); err != nil {
		return nil, err
	}
	config = n.config
	addresses, err := config.resolve()
	if err != nil {
		return nil, err
	}
	n.Store, err = persist.Open(persist.Options{Dir: config.Dir, EverySecond: config.EverySecond, Logger: config.Logger, FS: config.FS})
	if err != nil {
		return nil, err
	}
	if err := n.listen(addresses); err != nil {
		n.closeListeners()
		return nil, errors.Join(err, n.Store.Close())
	}
	n.stopping, n.fail = context.WithCancelCause(ctx)
	n.Keyspace = filter.New(n.Store, config.MaxMemory, config.Clock)
	n.Rebuilds = rebuild.New(n.Keyspace, config.Logger, config.Salt)
	n.gate, n.declared.filters, n.declared.own = fence.New(n.Keyspace), config.Filters, n.ownFilters
	n.hub = n.newHub()
	parts := command.Options{
		Keyspace:   n.Keyspace,
		Storage:    n.Store,
		Rebuilds:   n.Rebuilds,
		SourceGate: n.gate,
		Salt:       config.Salt,
		Facts:      n.facts(),
	}
	options := protocol.Options{
		Logger:          config.Logger,
		Version:         config.Version,
		Password:        config.Password,
		ReadPassword:    config.ReadPassword,
		MaxClients:      config.MaxClients,
		MaxClientMemory: config.MaxClientMemory,
		Shutdown:        n.shutdown,
		Sharer:          n.hub,
	}
	if config.Group != nil {
		n.Group = n.newGroup()
		parts.Group = member{n.Group, n}
	}
	if config.Cluster != nil {
		n.cluster = n.newCluster()
		parts.Cluster, parts.Redeclare = n.cluster, n.declared.refresh
	}
	n.Server = protocol.NewServer(parts, options)
	n.serve()
	if n.stopMetrics, err = n.serveMetrics(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Addr is the first address that the node listens on.
func (n *Node) Addr() string { return n.listeners[0].Addr().String() }

func (n *Node) facts() map[string]string {
	return map[string]string{
		"dir":            n.config.Dir,
		"bind":           n.config.bindList(),
		"port":           strconv.Itoa(n.config.Port),
		"unixsocket":     n.config.UnixSocket,
		"protected-mode": map[bool]string{false: "yes", true: "no"}[n.config.Unprotected],
	}
}

func (n *Node) shutdown(asker net.Conn) {
	select {
	case n.askers <- asker:
	default:
		go asker.Close() //nolint:errcheck // Close waits for the connection's goroutine, which is this one.
	}
	n.stop()
}

func (n *Node) stop() { n.fail(nil) }

// Load recovers the data and opens it to clients.
func (n *Node) Load() error {
	n.hub.AwaitPredecessor()
	began := time.Now()
	load := n.loadAlone
	if n.Group != nil {
		load = n.joinGroup
	}
	if err := load(); err != nil {
		return err
	}
	n.Server.SetLoaded()
	if n.cluster != nil {
		n.joinCluster()
	}
	var filters, items uint64
	var used int64
	n.Keyspace.Each(func(v filter.View, f *filter.Filter) {
		filters, items, used = filters+1, items+f.Count(), v.UsedMemory()
	})
	n.config.Logger.Info("loaded", "dir", n.config.Dir, "filters", filters, "items", items,
		"memory", humanize.IBytes(uint64(used)), "maxmemory", humanize.IBytes(uint64(n.config.MaxMemory)),
		"took", time.Since(began).Round(time.Millisecond))
	if used > n.config.MaxMemory {
		n.config.Logger.Warn("the filters take more than maxmemory, so none can be created or grow")
	}
	return nil
}

func (n *Node) loadAlone() error {
	if err := n.Store.Recover(n.stopping, n.Keyspace); err != nil {
		return err
	}
	_ = n.Keyspace.ExpireDue() // so that the first lookup finds nothing that a window is done with; a failure is retried
	return n.startSchedule()
}

// Failure is why the node has asked to stop by itself, if it has.
func (n *Node) Failure() error {
	if cause, failed := errors.AsType[failure](context.Cause(n.stopping)); failed {
		return cause.error
	}
	return nil
}

type failure struct{ error }

// Close stops cleanly.
func (n *Node) Close() error {
	n.stop()
	if n.stopMetrics != nil {
		n.stopMetrics()
	}
	n.declaring.Wait()
	n.declared.stop()
	n.hub.Close()
	n.Rebuilds.Close() // first, as the server waits for a COMMIT's reply
	n.Server.Close()
	if n.Group != nil {
		n.Group.Close()
	}
	n.chores.Wait()
	n.closeListeners()
	err := n.Store.Close()
	n.Keyspace.Close()
	select {
	case asker := <-n.askers:
		_ = asker.Close() // only now, so that whoever asked can start another weir at once
	default:
	}
	return err
}

// Run serves, as the process's one job, until ctx ends or a client sends SHUTDOWN. SIGHUP reloads the configuration file.
func Run(ctx context.Context, config Config) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	n, err := Start(ctx, config)
	if err != nil {
		return err
	}
	loaded := make(chan struct{})
	go memory.Govern(n.stopping, n.Keyspace, loaded)
	err = n.Load()
	close(loaded)
	if err == nil || errors.Is(err, context.Canceled) {
		n.reloadUntilStopped(hangups)
		config.Logger.Info("stopping")
		err = n.Failure()
	}
	if err := errors.Join(err, n.Close()); err != nil {
		return err
	}
	config.Logger.Info("stopped")
	return nil
}
