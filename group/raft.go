package group

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/group/wire"
)

// Times are counted in ticks, of 50 ms by default. docs/group.md states them.
type ticks int64

const (
	defaultTick = 50 * time.Millisecond

	heartbeatEvery ticks = 2
	electionAfter  ticks = 12 // up to twice that, at random
	tendEvery      ticks = 4

	maxAppendSize = 1 << 20
	maxInFlight   = 16 << 20
)

// storage is what Raft reads.
type storage struct {
	*log
	state *state
	self  self
}

func (s storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	return &raftpb.HardState{Term: &s.self.term, Vote: &s.self.vote, Commit: &s.self.commit}, s.state.configuration(), nil
}

// Snapshot only stands for one. See sendSnapshot.
func (s storage) Snapshot() (*raftpb.Snapshot, error) { return s.state.snapshot(), nil }

func (g *Group) newNode(self self) (*raft.RawNode, error) {
	return raft.NewRawNode(&raft.Config{
		ID:                        self.id,
		HeartbeatTick:             int(heartbeatEvery),
		ElectionTick:              int(electionAfter),
		Storage:                   storage{g.log, &g.state, self},
		Applied:                   g.state.index,
		AsyncStorageWrites:        true,
		MaxSizePerMsg:             maxAppendSize,
		MaxCommittedSizePerReady:  maxInFlight,
		MaxUncommittedEntriesSize: 16 * maxInFlight,
		MaxInflightMsgs:           256,
		MaxInflightBytes:          maxInFlight,
		CheckQuorum:               true,
		PreVote:                   true,
		ReadOnlyOption:            raft.ReadOnlySafe,
		StepDownOnRemoval:         true,
		Logger:                    &raft.DefaultLogger{Logger: slog.NewLogLogger(g.Logger.Handler(), slog.LevelDebug)},
	})
}

// drive runs act under the lock, and then hands on all that Raft has come to want.
func (g *Group) drive(act func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for act(); g.ctx.Err() == nil && g.node.HasReady(); {
		ready := g.node.Ready()
		g.route(ready.Messages)
		if ready.SoftState != nil {
			g.follow(ready.Lead)
		}
		for _, answer := range ready.ReadStates {
			g.takeReadIndex(answer)
		}
	}
	g.ticking = false
}

// route sends Raft's messages, less some heartbeats. A read-index makes one for every member,
// but needs replies only to the last, and from voters. Each reply of one that lags would cost a resend of entries.
func (g *Group) route(messages []*raftpb.Message) {
	for _, m := range messages {
		switch m.GetType() {
		case raftpb.MsgStorageAppend:
			g.toDisk.push(diskJob{write: m, snapshot: g.takeArrival(m.GetSnapshot())})
		case raftpb.MsgStorageApply:
			g.toApply.push(m)
		case raftpb.MsgSnap:
			g.workers.Go(func() { g.sendSnapshot(m) })
		case raftpb.MsgHeartbeat:
			g.heartbeats[m.GetTo()] = m
		default:
			g.links.Send(g.ctx, m)
		}
	}
	if len(g.heartbeats) == 0 {
		return
	}
	for i := range g.state.members {
		if to := &g.state.members[i]; g.heartbeats[to.ID] != nil && (to.votes && !g.term.lagging[to.ID] || g.ticking) {
			g.links.Send(g.ctx, g.heartbeats[to.ID])
		}
	}
	clear(g.heartbeats)
}

// deliver passes on the messages that waited for a write or an apply.
func (g *Group) deliver(messages []*raftpb.Message) {
	for _, m := range messages {
		if m.GetTo() == g.id {
			g.step(m)
		} else if g.ctx.Err() == nil {
			g.links.Send(g.ctx, m)
		}
	}
}

func (g *Group) receive(route wire.Route, messages []*raftpb.Message) {
	var forgot bool
	g.drive(func() {
		g.hear(route)
		for _, m := range messages {
			// A heartbeat commits only what this node has said that it stored. Raft would panic.
			if forgot = m.GetType() == raftpb.MsgHeartbeat && m.GetCommit() > g.log.last() && m.GetTerm() >= g.node.BasicStatus().GetTerm(); forgot {
				return
			}
			switch g.step(m); m.GetType() {
			case raftpb.MsgHeartbeat:
				g.ledAt = g.now
			case raftpb.MsgApp:
				g.newest = max(g.newest, m.GetCommit())
			default:
			}
		}
	})
	if forgot {
		g.fail(errors.New("this node lacks entries that it had stored, as when its directory is an older copy; join again with an empty one"))
	}
}

// step ignores Raft's refusals, which mean the same as a lost message.
func (g *Group) step(m *raftpb.Message) {
	switch {
	case m.GetType() != raftpb.MsgProp || g.node.BasicStatus().RaftState != raft.StateLeader:
		_ = g.node.Step(m)
	case isChange(m.GetEntries()[0]):
		g.acceptChange(m)
	default:
		g.acceptProposal(m)
	}
}

func (g *Group) stepProposal(entry *raftpb.Entry) {
	g.step(&raftpb.Message{Type: raftpb.MsgProp.Enum(), From: new(g.id), Entries: []*raftpb.Entry{entry}})
}

func (g *Group) leads() bool { return g.leader == g.id }

// follow notes a change of leader, which is 0 during an election.
func (g *Group) follow(leader uint64) {
	if leader == g.leader {
		return
	}
	g.stopLeading()
	if g.leader = leader; leader == 0 {
		g.Logger.Info("the group has no leader")
		return
	}
	g.Logger.Info("the group has a leader", "address", g.address(leader), "this_node", g.leads())
	if g.leads() {
		g.lead()
	}
	g.askForIndex()
	g.propose()
}

// lead makes this node the one that logs the passing of deadlines, and minds the membership.
func (g *Group) lead() {
	g.term = term{began: g.now, accepted: map[uint64]serial{}, lagging: map[uint64]bool{}}
	var ctx context.Context
	ctx, g.stopLeading = context.WithCancel(g.ctx)
	g.workers.Go(func() { g.Keyspace.RunExpiry(ctx) })
}

// term is what a leader remembers.
type term struct {
	began    ticks
	accepted map[uint64]serial // each member's last proposal, so that a resend takes no room in the log
	commit   uint64            // when it last tended the membership
	lagging  map[uint64]bool   // who then lacked what was committed the time before
}

func (g *Group) runClock() {
	for clock := time.Tick(g.Tick); ; {
		select {
		case <-clock:
			g.drive(g.tick)
		case <-g.ctx.Done():
			return
		}
	}
}

func (g *Group) tick() {
	g.now++
	g.ticking = true
	g.node.Tick()
	g.tendReads()
	g.tendWrites()
	if g.now%tendEvery == 0 {
		g.tendMembers()
	}
}

// await polls until done, which runs under the lock, is true.
func (g *Group) await(ctx context.Context, done func() bool) error {
	for polls := time.Tick(g.Tick / 10); ; {
		var isDone bool
		if g.drive(func() { isDone = done() }); isDone {
			return nil
		}
		select {
		case <-polls:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-g.ctx.Done():
			return context.Cause(g.ctx)
		}
	}
}

func (g *Group) duration(n ticks) time.Duration { return time.Duration(n) * g.Tick }
