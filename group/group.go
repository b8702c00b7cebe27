// Package group replicates a keyspace with Raft.
//
// The promise: no node says "absent" for an item whose add was acknowledged on any.
//
//	write:  Append -> leader -> a majority's disks -> Apply here and on every holder of a lease -> reply
//	absent: HoldsLease, or else Confirm -> read-index from the leader -> applied here -> probe again
//
// Consensus is go.etcd.io/raft's. The loop (loop.go) owns its node, and one
// mutex, "the group's lock". The parts on the left run under that lock. Those
// on the right have goroutines of their own, and the loop only queues work for them:
//
//	readRounds  --+            +--> wire.Links      sends Raft's messages
//	proposals   --+            +--> logWriter       writes and syncs the log
//	lease, acks --+            |
//	grantor     --+--- loop ---+--> applier         changes the keyspace and the state
//	membership  --+            |
//	raftlog.Log --+            +--> snapshotSender  sends filters to a member that is far behind
//
// These invariants hold throughout:
//
//   - Nothing waits for a disk or the network under the group's lock, so a slow
//     disk never delays a heartbeat.
//   - The keyspace and the replicated state (state.go) follow from the log alone.
//     Only the applier changes them.
//   - The applier's lock is taken before the group's lock, never after it.
//   - Nothing enters the log or a snapshot that a member might not understand (level.go).
//   - No write is acknowledged while a node that lacks it holds a lease (lease.go).
package group

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/raftlog"
	"github.com/weir/weir/group/wire"
	"github.com/weir/weir/persist"
)

const (
	statusPath   = "/v1/status"
	helloPath    = "/v1/hello"
	snapshotPath = "/v1/snapshot"

	// DefaultDropAfter can be short, as a sidecar that comes back later rejoins by itself.
	DefaultDropAfter = 10 * time.Minute

	defaultLogCache = 16 << 20
)

// Options say how a node takes part.
type Options struct {
	Credentials wire.Credentials
	// Address is where the others reach this node.
	Address string
	// Join has addresses of members. They may include this node's own.
	Join []string
	// A Sidecar never votes.
	Sidecar bool
	// DropAfter is how long a node that does not vote may be silent before the leader forgets it.
	DropAfter time.Duration
	// Lease is the longest read lease that this node holds, or grants while it leads. With 0 it does neither.
	Lease time.Duration

	// Tests set the rest, to replace the usual values.
	Dial      wire.Dial
	Tick      time.Duration
	LogTail   uint64
	LogCache  uint64
	BatchSize int
	Clock     func() time.Time
	Level     filter.Level
	// ClockRate is how fast the clock for leases runs.
	ClockRate float64
	// IgnoreHolders breaks the promise, to show that the tests would notice.
	IgnoreHolders bool
}

func (o *Options) setDefaults() {
	o.DropAfter = cmp.Or(o.DropAfter, DefaultDropAfter)
	o.Tick = cmp.Or(o.Tick, defaultTick)
	o.LogTail = cmp.Or(o.LogTail, defaultLogTail)
	o.LogCache = cmp.Or(o.LogCache, defaultLogCache)
	o.BatchSize = cmp.Or(o.BatchSize, defaultBatchSize)
	o.Level = cmp.Or(o.Level, filter.NewestLevel)
	o.ClockRate = cmp.Or(o.ClockRate, 1)
	if o.Dial == nil {
		o.Dial = new(net.Dialer).DialContext
	}
	if o.Clock == nil {
		o.Clock = time.Now
	}
}

// Config is what a node is made of.
type Config struct {
	Options
	// Version is this build's, as people know it.
	Version string
	// Endpoint is where clients reach this node, if they can over TCP.
	Endpoint string
	Store    *persist.Store
	Keyspace *filter.Keyspace
	Logger   *slog.Logger
	// OnCutOff is told when CutOff becomes true. It must not wait, or call the group.
	OnCutOff func()
	// OnFailure is told when the node cannot go on, and should be closed.
	OnFailure func(error)
	// Answer replies to another member's [Group.Ask].
	Answer func(ctx context.Context, question json.RawMessage) (reply any, _ error)
}

// Group is one node's part in a group. It wires the parts together, and is safe for concurrent use.
type Group struct {
	config Config
	me     *localNode
	life   *lifecycle
	client wire.Client
	asker  wire.Client // keeps its connections
	links  wire.Links
	log    *backgroundLog

	loop      *loop
	bootstrap *bootstrap
	registrar *registrar
	joined    chan struct{}

	// These are set on the way to becoming a member.
	stopping context.Context // ends when the node is asked to stop
	disk     *persist.Member
	applier  *applier
	sender   *snapshotSender
	receiver *snapshotReceiver
}

// New returns a node that does nothing until Start.
func New(config Config) *Group {
	config.setDefaults()
	g := &Group{
		config: config,
		me:     &localNode{address: config.Address, build: build{config.Version, config.Level}, maxMemory: config.Keyspace.MaxMemory},
		life:   newLifecycle(config.Tick),
		client: wire.NewClient(config.Credentials, config.Dial),
		joined: make(chan struct{}),
		log:    newBackgroundLog(config.Logger.Handler()),
	}
	g.loop = newLoop(config.Options, loopEnv{
		me: g.me, life: g.life, logger: slog.New(g.log),
		send:         func(m *raftpb.Message) { g.links.Send(g.life.ctx, m) },
		sendSnapshot: g.sendSnapshot,
		whileLeading: config.Keyspace.RunExpiry,
		onCutOff:     config.OnCutOff,
		reserveSpace: func(size int, essential bool) error { return g.disk.ReserveSpace(size, essential) },
		nearlyFull:   func() bool { return g.disk.NearlyFull() },
		clock:        config.Clock,
		steady:       config.Keyspace,
	})
	g.asker = g.client.KeepingConnections()
	g.links = wire.Links{Client: g.client, Locate: g.loop.locate, Prepare: g.fillEntries, Lost: g.loop.reportLost}
	g.bootstrap = &bootstrap{
		me: g.me, life: g.life, client: g.client, logger: config.Logger,
		join: config.Join, consent: &consent{lasts: g.life.duration(consentLasts)}, warned: map[string]bool{},
	}
	g.registrar = &registrar{
		me: g.me, life: g.life, loop: g.loop, client: g.client, logger: config.Logger,
		join: config.Join, usedMemory: config.Keyspace.UsedMemory,
	}
	return g
}

// Confirm returns once this node has applied every write that was acknowledged
// anywhere before the call, or else returns [filter.ErrCutOff].
func (g *Group) Confirm() error { return g.loop.confirm(nil) }

// ConfirmKeys is Confirm for a lookup. It need not wait for a write of which needs is false.
func (g *Group) ConfirmKeys(needs func(*filter.Busy) bool) error { return g.loop.confirm(needs) }

// CutOff reports whether Confirm would fail at once. It takes no lock.
func (g *Group) CutOff() bool { return !g.life.phase().waitsForGroup() }

// Append implements [filter.Appender]. It returns once a majority has the entry
// on disk, and it has applied here and on every member that holds a lease.
func (g *Group) Append(entry *filter.Entry, observe func(*filter.Tx)) error {
	w := newWrite(entry, observe)
	g.loop.drive(func() { g.loop.proposals.add(w) })
	return <-w.done
}

// Level is the highest level that every member can apply. It takes no lock.
func (g *Group) Level() filter.Level { return filter.Level(g.loop.level.Load()) }

// Gone reports whether this node leads, and has given up on a member's rebuilds.
func (g *Group) Gone(id uint64) (gone bool) {
	g.loop.drive(func() { gone = g.loop.leads() && g.loop.members.hasAbandonedClaims(id) })
	return gone
}

// Left reports whether this node leads, and knows that the id is no member's.
func (g *Group) Left(id uint64) (left bool) {
	g.loop.drive(func() { left = g.loop.leads() && g.loop.state.find(id) == nil })
	return left
}

// Close leaves the group's other members to go on. It gives back the lease, and a leader then hands over.
func (g *Group) Close() {
	g.loop.returnLease()
	g.loop.resign()
	g.loop.stop(persist.ErrClosed)
	g.life.workers.Wait()
	g.links.Wait()
	g.asker.Close()
	g.log.flush()
}

// fail stops the node, and reports the first cause.
func (g *Group) fail(err error) {
	if g.loop.stop(err) {
		g.config.OnFailure(err)
	}
}

// run starts a worker, whose error stops the node.
func (g *Group) run(worker func(context.Context) error) {
	g.life.workers.Go(func() {
		if err := worker(g.life.ctx); err != nil {
			g.fail(err)
		}
	})
}

// fillEntries reads from the disk what Raft wants to send to a member that is behind the log's cache.
// If the entries have left the log, the message is dropped, and Raft recovers as from any loss.
func (g *Group) fillEntries(m *raftpb.Message) bool {
	entries, err := raftlog.Fill(g.disk, m.GetEntries())
	if err != nil && !errors.Is(err, raftlog.ErrGone) {
		g.fail(err)
	}
	m.Entries = entries
	return err == nil
}

// sendSnapshot runs under the group's lock.
func (g *Group) sendSnapshot(m *raftpb.Message) {
	to := g.loop.state.find(m.GetTo())
	toSidecar := to != nil && to.Sidecar
	g.life.workers.Go(func() { g.loop.reportSnapshot(m.GetTo(), g.sender.send(m, toSidecar)) })
}
