// Package group replicates a keyspace with Raft.
//
// The promise: no node says "absent" for an item whose add was acknowledged on any.
//
//	write:  Append -> leader -> a majority's disks -> Apply on every node -> reply
//	absent: Confirm -> read-index from the leader -> applied here -> probe again
//
// Consensus is go.etcd.io/raft's. One mutex guards its node and all that goes
// with it, and whoever holds that hands on Raft's work (raft.go) to the links,
// the scribe (disk.go) and the applier (apply.go), none of which it waits for.
package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/wire"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/persist"
)

const (
	statusPath   = "/v1/status"
	helloPath    = "/v1/hello"
	snapshotPath = "/v1/snapshot"

	// DefaultDropAfter can be short, as a sidecar that comes back later rejoins by itself.
	DefaultDropAfter = 10 * time.Minute
)

// Options say how a node takes part.
type Options struct {
	Credentials wire.Credentials
	// Address is where the others reach this node.
	Address string
	// Join has addresses of members. Without any, a new node starts a group.
	Join []string
	// A Sidecar never votes.
	Sidecar bool
	// DropAfter is how long a node that does not vote may be silent before the leader forgets it.
	DropAfter time.Duration

	// The rest replace the usual ones, in tests.
	Dial      wire.Dial
	Tick      time.Duration
	LogTail   uint64
	BatchSize int
	Clock     func() time.Time
}

// Config is what a node is made of.
type Config struct {
	Options
	Store    *persist.Store
	Keyspace *filter.Keyspace
	Logger   *slog.Logger
	// OnCutOff is told when CutOff becomes true. It must not wait, or call the group.
	OnCutOff func()
	// OnFailure is told when the node cannot go on, and should be closed.
	OnFailure func(error)
}

// Group is one node's part in a group. It is safe for concurrent use.
type Group struct {
	Config
	identity
	disk   *persist.Member
	client wire.Client
	links  wire.Links

	ctx       context.Context // ends at Close, or a failure
	stop      context.CancelCauseFunc
	workers   sync.WaitGroup
	started   atomic.Bool
	cutOff    atomic.Bool
	callers   chan wire.Route // members that call before it has started
	toDisk    *queue[diskJob]
	toApply   *queue[*raftpb.Message]
	sending   chan struct{} // holds a token for each snapshot being sent
	receiving sync.Mutex
	enrolling sync.Mutex

	// Changing the state takes both applier and mu, in that order, so reading it takes either.
	applier  sync.Mutex
	state    state
	replayed uint64 // what it knew to be committed when it started
	torn     error  // why the state and the keyspace no longer belong together

	mu          sync.Mutex
	node        *raft.RawNode
	log         *log
	now         ticks
	ticking     bool
	leader      uint64
	ledAt       ticks // its last heartbeat
	term        term
	stopLeading func()
	peers       map[uint64]peer
	heartbeats  map[uint64]*raftpb.Message
	arrived     *arrival
	restoring   uint64 // the position of the last snapshot that Raft accepted
	reads
	writes
}

// New returns a node that does nothing until Start.
func New(config Config) *Group {
	config.Tick, config.LogTail = cmp.Or(config.Tick, defaultTick), cmp.Or(config.LogTail, defaultLogTail)
	config.DropAfter, config.BatchSize = cmp.Or(config.DropAfter, DefaultDropAfter), cmp.Or(config.BatchSize, defaultBatchSize)
	if config.Dial == nil {
		config.Dial = new(net.Dialer).DialContext
	}
	if config.Clock == nil {
		config.Clock = time.Now
	}
	g := &Group{
		Config: config, client: wire.NewClient(config.Credentials, config.Dial),
		callers: make(chan wire.Route, 1), toDisk: newQueue[diskJob](), toApply: newQueue[*raftpb.Message](),
		sending: make(chan struct{}, maxSending), stopLeading: func() {},
		peers: map[uint64]peer{}, heartbeats: map[uint64]*raftpb.Message{},
	}
	g.links = wire.Links{Client: g.client, Locate: g.locate, Lost: g.lose, Prepare: func(*raftpb.Message) bool { return true }}
	g.ctx, g.stop = context.WithCancelCause(context.Background())
	return g
}

// Start recovers the keyspace, and takes part through the listener, which it will close.
// It returns once it has applied what it knows to be committed, without waiting for the others.
func (g *Group) Start(ctx context.Context, listener net.Listener) (err error) {
	server := &wire.Server{
		Credentials: g.Credentials, Logger: g.Logger, Check: g.admit, Receive: g.receive,
		Handlers: map[string]wire.Handler{statusPath: g.answerStatus, helloPath: g.answerHello, snapshotPath: g.receiveSnapshot},
	}
	g.workers.Go(func() { server.Serve(g.ctx, listener) })
	if g.disk, err = g.Store.RecoverMember(ctx, g.Keyspace); err != nil {
		return err
	}
	isNew := g.disk.Self == nil
	if isNew {
		if err := g.enlist(ctx); err != nil {
			return err
		}
	}
	s, err := g.load(ctx)
	if err != nil {
		return err
	}
	if err := g.checkFlags(); err != nil {
		return err
	}
	if !isNew && g.mayBeStray() {
		if err := g.checkUnexpected(ctx); err != nil {
			return err
		}
	}
	s.dirty = true // its boot
	s.finish()
	g.replayed = s.self.commit
	g.started.Store(true)
	for _, run := range []func(){s.run, g.runApplier, g.runClock, g.checkJoin, g.keepEnrolled} {
		g.workers.Go(run)
	}
	if err := g.await(ctx, func() bool { return g.state.index >= g.replayed }); err != nil {
		return err
	}
	g.drive(func() {
		if voters := g.state.configuration().Voters; len(voters) == 1 && voters[0] == g.id {
			_ = g.node.Campaign()
		}
	})
	g.Logger.Info("in a group", "id", filter.MemberName(g.id), "address", g.Address, "sidecar", g.sidecar)
	return nil
}

// load reads what a member stores beside its filters.
func (g *Group) load(ctx context.Context) (s *scribe, err error) {
	s = &scribe{Group: g, batch: g.disk.NewBatch()}
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := errors.Join(codec.Decode(g.disk.Self, s.self.code), codec.Decode(g.disk.State, g.state.code)); err != nil {
		return nil, fmt.Errorf("%w: the group's records: %w", persist.ErrDamaged, err)
	}
	if g.log, err = loadLog(g.disk, &g.state); err != nil {
		return nil, err
	}
	s.self.boot = max(s.self.boot+1, uint64(time.Now().UnixMilli())) // new even if the directory is an older copy
	s.self.commit, s.last, g.identity = max(s.self.commit, g.state.index), g.log.last(), s.self.identity
	if s.self.commit > s.last {
		return nil, fmt.Errorf("%w: the log ends at entry %d, but had reached %d", persist.ErrDamaged, s.last, s.self.commit)
	}
	if g.state.index == 0 {
		g.Keyspace.Clear()
	}
	g.Keyspace.Share(g.id, g)
	g.disk.Start(ctx, replica{g})
	g.node, err = g.newNode(s.self)
	return s, err
}

func (g *Group) fail(err error) {
	if g.ctx.Err() == nil {
		g.halt(err)
		g.OnFailure(err)
	}
}

func (g *Group) halt(cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stop(cause)
	g.cutOff.Store(true)
	g.stopped = true
	g.failWrites()
}

// Close leaves the group's other members to go on. A leader first hands over to one.
func (g *Group) Close() {
	var hasHeir bool
	if g.started.Load() {
		g.drive(func() { hasHeir = g.handOver() })
	}
	if hasHeir {
		ctx, cancel := context.WithTimeout(g.ctx, g.duration(electionAfter))
		defer cancel()
		_ = g.await(ctx, func() bool { return g.leader != 0 && !g.leads() })
	}
	g.halt(persist.ErrClosed)
	g.workers.Wait()
	g.links.Wait()
}

// pause waits, and reports whether to go on.
func (g *Group) pause(ctx context.Context, n ticks) bool {
	select {
	case <-time.After(g.duration(n)):
		return true
	case <-ctx.Done():
		return false
	}
}
