package group

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/group/raftlog"
	"github.com/weir/weir/group/wire"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/persist"
)

// Start recovers the keyspace, and takes part through the listener, which it will close.
// A member returns once it has applied what it knows to be committed, without waiting for
// a majority. Any other node returns at once if it must wait for a group.
func (g *Group) Start(ctx context.Context, listener net.Listener) (err error) {
	g.stopping = ctx
	g.serve(listener)
	g.disk, err = g.config.Store.RecoverMember(ctx, g.config.Keyspace)
	if err != nil {
		return err
	}
	if g.disk.Self == nil {
		g.assume(identity{id: newID(), sidecar: g.config.Sidecar})
		return g.awaitGroup(ctx)
	}
	return g.resume(ctx)
}

// assume gives the node its identity, and from then on sends every write to the group.
func (g *Group) assume(stored identity) {
	// Each start needs a higher incarnation than any before, even if the directory is an older copy.
	stored.incarnation = max(stored.incarnation+1, uint64(time.Now().UnixMilli()))
	g.me.identity = stored
	g.config.Keyspace.Share(g.me.id, g)
}

// resume starts a node whose directory is a member's.
func (g *Group) resume(ctx context.Context) error {
	stored, err := loadRecords(g.disk, g.me.build, g.config.LogCache)
	if err != nil {
		return err
	}
	if err := checkRole(stored.self.identity, g.config.Sidecar); err != nil {
		return err
	}
	g.assume(stored.self.identity)
	stored.self.identity = g.me.identity
	if err := g.startParts(stored); err != nil {
		return err
	}
	if err := g.loop.await(ctx, func() bool { return g.loop.state.index >= stored.self.commit }); err != nil {
		return err
	}
	if err := g.checkOnlyVoter(ctx); err != nil {
		return err
	}
	g.takePart()
	return nil
}

// checkOnlyVoter exposes a copy of a directory from the time when its node was the only
// voter. That node would elect itself, and say "absent" for all that came later. A true
// only voter has stored every committed entry, so no other member can be ahead of its log.
func (g *Group) checkOnlyVoter(ctx context.Context) (err error) {
	var isOnlyVoter bool
	g.loop.drive(func() { isOnlyVoter = g.loop.state.isOnlyVoter(g.me.id) })
	if !isOnlyVoter {
		return nil
	}
	furthest := g.bootstrap.furthestApplied(ctx, g.loop.memberList())
	g.loop.drive(func() {
		if g.loop.state.isOnlyVoter(g.me.id) && furthest > g.loop.log.Last() {
			err = errLostEntries
		}
	})
	return err
}

// takePart is the last step of a member's start.
func (g *Group) takePart() {
	var isNewVoter bool
	g.loop.drive(func() {
		isNewVoter = !g.me.sidecar && mayBeReplacing(g.loop.state, g.me.id)
		g.loop.isNewVoter = isNewVoter
	})
	if isNewVoter {
		g.run(g.awaitSpareVoter)
	}
	g.loop.campaignIfAlone()
	g.config.Logger.Info("in a group", "id", g.me.name(), "address", g.me.address, "sidecar", g.me.sidecar)
	close(g.joined)
}

func (g *Group) serve(listener net.Listener) {
	server := &wire.Server{
		Credentials: g.config.Credentials, Logger: g.config.Logger, Check: g.checkCaller,
		Receive: func(route wire.Route, messages []*raftpb.Message) {
			if err := g.loop.receive(route, messages); err != nil {
				g.fail(err)
			}
		},
		Handlers: map[string]wire.Handler{
			statusPath: g.answerStatus,
			pacePath:   g.answerPace,
			askPath:    g.answerAsk,
			helloPath:  g.registrar.answerHello,
			snapshotPath: func(_ context.Context, route wire.Route, body io.Reader) (any, error) {
				return nil, g.receiver.receive(route.Address, body)
			},
		},
	}
	g.life.workers.Go(func() { server.Serve(g.life.ctx, listener) })
}

// checkCaller comes before each request from another node.
func (g *Group) checkCaller(route wire.Route) error {
	switch g.life.phase() {
	case starting:
		return errors.New("it is still starting")
	case waiting:
		return g.checkCallerWhileWaiting(route)
	case stopped:
		return errors.New("it is stopping")
	default:
	}
	var removed bool
	var level groupLevel
	g.loop.drive(func() { removed, level = g.loop.state.isRemoved(route.From), g.loop.state.level })
	switch {
	case route.Group != 0 && route.Group != g.me.group:
		return errors.New("it is in another group; if that was recovered from this node's, join it with an empty directory")
	case route.To != 0 && route.To != g.me.id:
		return errors.New("another member has that address")
	case removed:
		return errRemoved
	}
	return level.check(buildOf(route))
}

// checkCallerWhileWaiting admits only a founder that has this node's consent. Anyone else
// gets an error, as a node of the first release would take an empty report for a group's.
func (g *Group) checkCallerWhileWaiting(route wire.Route) error {
	switch {
	case route.Founding && route.From == g.me.id: // --join has another name for this node
		return nil
	case route.Founding:
		return g.bootstrap.consent.give(route)
	case route.Expected:
		g.bootstrap.consent.noteMember(route)
	}
	return errWaiting
}

// records are what a member stores beside its filters.
type records struct {
	self  selfRecord
	state *state
	log   *raftlog.Log
}

func loadRecords(disk *persist.Member, reader build, logCache uint64) (r records, err error) {
	r.state = new(state)
	err = errors.Join(codec.Decode(disk.Self, r.self.code), codec.Decode(disk.State, r.state.code))
	if errors.Is(err, codec.ErrNewer) {
		return r, fmt.Errorf("the group's records: %w", r.state.level.explain(err, reader))
	}
	if err != nil {
		return r, fmt.Errorf("%w: the group's records: %w", persist.ErrDamaged, err)
	}
	if err := r.state.level.check(reader); err != nil {
		return r, err
	}
	r.log, err = raftlog.Load(disk, r.state.index, r.state.term, logCache)
	if err != nil {
		return r, err
	}
	r.self.commit = max(r.self.commit, r.state.index)
	if r.self.commit > r.log.Last() {
		return r, fmt.Errorf("%w: the log ends at entry %d, but had reached %d", persist.ErrDamaged, r.log.Last(), r.self.commit)
	}
	return r, nil
}

// startParts builds the parts that need the disk, and sets all of them going.
func (g *Group) startParts(stored records) error {
	keyspace, logger := g.config.Keyspace, g.config.Logger
	if stored.state.index == 0 {
		keyspace.Clear() // until a snapshot arrives, a missing key means nothing
	}

	g.applier = &applier{keyspace: keyspace, state: g.loop.state, disk: g.disk, build: g.me.build, observer: g.loop}
	g.sender = newSnapshotSender(g.life, logger, g.disk.Export, g.uploadSnapshot)
	g.receiver = &snapshotReceiver{
		build: g.me.build, logger: logger, offer: g.loop.offerSnapshot,
		store: func(state []byte, filters io.Reader) (importedFilters, error) { return g.disk.Import(state, filters) },
	}
	writer := newLogWriter(g.disk.NewBatch(), stored.self, stored.log.Last(), g.installSnapshot, g.loop.logWritten)
	writer.saveSelf() // the new incarnation must be durable before any proposal carries it

	if err := g.loop.start(stored); err != nil {
		return err
	}
	g.disk.Start(g.stopping, replica{g.applier, g.loop, g.config.LogTail})
	g.run(g.log.run)
	g.run(func(ctx context.Context) error { return g.loop.toDisk.consume(ctx, writer.write) })
	g.run(func(ctx context.Context) error { return g.loop.toApply.consume(ctx, g.applyCommitted) })
	g.run(g.loop.runClock)
	g.run(g.registrar.run)
	g.run(func(ctx context.Context) error { return g.bootstrap.checkJoin(ctx, g.loop.memberList()) })
	return nil
}

// applyCommitted applies the entries in Raft's messages.
func (g *Group) applyCommitted(messages []*raftpb.Message) error {
	for _, m := range messages {
		// A node must not forget that a change was committed: it could then wait for the vote of a member that has gone.
		if slices.ContainsFunc(m.GetEntries(), isChange) {
			if err := g.loop.syncLog(); err != nil {
				return err
			}
		}
		if err := g.applier.apply(m.GetEntries(), m.GetResponses()); err != nil {
			return err
		}
	}
	return nil
}

func (g *Group) uploadSnapshot(to uint64, body io.Reader) error {
	address, route := g.loop.locate(to)
	return g.client.Upload(g.life.ctx, address, snapshotPath, route, body, new(any))
}

func (g *Group) installSnapshot(snapshot *receivedSnapshot) error {
	if err := g.applier.install(snapshot); err != nil {
		return fmt.Errorf("installing a snapshot: %w", err)
	}
	g.config.Logger.Info("installed a snapshot")
	if used, limit := g.config.Keyspace.UsedMemory(), g.config.Keyspace.MaxMemory(); used > limit {
		g.config.Logger.Warn("the group's filters take more than this node's maxmemory", "used", used, "maxmemory", limit)
	}
	return nil
}
