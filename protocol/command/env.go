package command

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/dump"
	"github.com/weir/weir/filter/lease"
	"github.com/weir/weir/filter/rebuild"
	"github.com/weir/weir/persist"
	"github.com/weir/weir/protocol/tracking"
)

// Storage is the part of the log that administrators control. Only Save and Backup
// may wait for the disk, as the rest are called under the keyspace's lock.
type Storage interface {
	backupSource
	Save() error
	SaveSoon()
	Stats() persist.Stats
	EverySecond() bool
	SetEverySecond(bool)
}

// Options are the parts of a node that commands work on.
type Options struct {
	Keyspace *filter.Keyspace
	Storage  Storage
	Rebuilds *rebuild.Jobs
	// Group is nil on a lone server.
	Group Group
	// GroupGate, if nil on a member, is the group's lease and read-index.
	GroupGate GroupGate
	// SourceGate may be nil where no filter can follow a database.
	SourceGate SourceGate
	// Cluster is nil without --cluster. Redeclare brings the node's declared filters in line with its slots.
	Cluster   *cluster.Cluster
	Redeclare func() error
	// Salt draws each new filter's salt.
	Salt func() uint64
	// Facts are settings that CONFIG GET shows and nothing changes, such as the port.
	Facts map[string]string
	// Logger may be nil.
	Logger *slog.Logger
}

// Env is what all of a node's sessions share. Until SetLoaded, commands that need data get LOADING.
type Env struct {
	Options
	Table   *Table
	Tracker tracking.Tracker
	SlowLog SlowLog

	ctx       context.Context
	now       func() time.Time
	scripts   *Interpreter
	leases    *lease.Table
	inquiries errgroup.Group
	alarms    alarms
	dumps     dump.Cursors
	loaded    atomic.Bool
	defaults  atomic.Pointer[defaults]
	configMu  sync.Mutex // makes each CONFIG SET atomic
}

// NewEnv returns an environment, which becomes the keyspace's listener. The end of ctx ends every handler's wait.
func NewEnv(ctx context.Context, options Options, table *Table) *Env {
	started := time.Now()
	uptime := func() time.Duration { return time.Since(started) } // It reads one clock, where time.Now reads two.
	e := &Env{Options: options, Table: table, ctx: ctx, leases: lease.New(lease.DefaultLimits, uptime)}
	if e.Group != nil && e.GroupGate == nil {
		e.GroupGate = memberGate{e.Group}
	}
	e.Logger = cmp.Or(e.Logger, slog.New(slog.DiscardHandler))
	e.inquiries.SetLimit(maxInquiries)
	e.defaults.Store(firstDefaults())
	e.SlowLog.configure(slowLogSettings{threshold: 10000, limit: 128})
	context.AfterFunc(ctx, e.leases.Close)
	e.Keyspace.Listen(listener{e.leases, &e.Tracker})
	e.now, e.scripts = time.Now, NewInterpreter()
	e.scripts.saveSoon = func() { e.Storage.SaveSoon() }
	e.Keyspace.SetInterpreter(e.scripts)
	return e
}

// Leases is the guard's table, which must be told of the keys that follow a database.
func (e *Env) Leases() *lease.Table { return e.leases }

// SetLoaded opens the keyspace to sessions.
func (e *Env) SetLoaded() { e.loaded.Store(true) }

// Loaded reports whether the keyspace is open to sessions.
func (e *Env) Loaded() bool { return e.loaded.Load() }

// Available reports whether the node has loaded its data and is in touch with its group, if it has one.
func (e *Env) Available() bool { return e.Loaded() && (e.Group == nil || !e.Group.CutOff()) }

// listener passes the keyspace's changes on to the guard's leases and to clients' caches.
type listener struct {
	*lease.Table
	tracker *tracking.Tracker
}

func (l listener) Changed(key filter.Key) { l.tracker.Invalidate(key.Name) }

func (l listener) Flushed(first, last uint8, index uint64) {
	l.Table.Flushed(first, last, index)
	l.tracker.InvalidateAll()
}
