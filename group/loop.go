package group

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/raftlog"
	"github.com/weir/weir/group/wire"
)

const (
	heartbeatEvery ticks = 2
	electionAfter  ticks = 12 // up to twice that, at random

	maxAppendSize = 1 << 20
	maxInFlight   = 16 << 20
)

var errLostEntries = errors.New("this node lacks entries that it had stored, as when its directory is an older copy; join again with an empty one")

// loopEnv is what the loop needs from outside. None of it may wait, except whileLeading, which gets a goroutine.
type loopEnv struct {
	me           *localNode
	life         *lifecycle
	logger       *slog.Logger
	send         func(*raftpb.Message)
	sendSnapshot func(*raftpb.Message)
	whileLeading func(context.Context)
	onCutOff     func()
	reserveSpace func(size int, essential bool) error
	nearlyFull   func() bool
	clock        func() time.Time
	steady       steadyClock
}

// A steadyClock keeps the time for filters with windows, as [filter.Keyspace] does.
type steadyClock interface {
	SteadyTime() int64
	FollowSteadyTime(stamp int64, fresh bool)
	LacksSteadyTime() bool
}

// The loop runs Raft. It has no goroutine of its own: whoever has something for
// Raft calls drive, and then passes on whatever Raft wants done as a result.
type loop struct {
	loopEnv
	toDisk  *queue[logJob]
	toApply *queue[*raftpb.Message]
	level   atomic.Uint32 // a copy of the state's, for readers without the lock

	mu        sync.Mutex // the group's lock, which guards all below
	raft      *raft.RawNode
	log       *raftlog.Log
	state     *state
	now       ticks
	reads     *readRounds
	lease     *lease
	grantor   *grantor
	proposals *proposals
	acks      *acks
	members   *membership
	leader    leadership
	applying  applyProgress
	unapplied unapplied
	// leaseOverruns counts the holders that writes waited out while this node led.
	leaseOverruns uint64
	// isNewVoter keeps the node from being ready. See ready.go.
	isNewVoter bool
	// heartbeats holds the last one for each member, while a batch of messages is dispatched.
	heartbeats map[uint64]*raftpb.Message
}

func newLoop(options Options, env loopEnv) *loop {
	l := &loop{
		loopEnv: env, state: new(state), heartbeats: map[uint64]*raftpb.Message{},
		toDisk: newQueue[logJob](), toApply: newQueue[*raftpb.Message](),
	}
	shared := view{me: env.me, state: l.state, now: &l.now}
	rate := clockRate(options.ClockRate)
	l.lease = &lease{view: shared, longest: options.Lease, rate: rate, renewIn: func(d time.Duration) { l.after(d, l.renewIfDue) }}
	l.grantor = &grantor{
		view: shared, longest: options.Lease, rate: rate, onOverrun: l.noteOverrun,
		raftStatus:  func() raft.BasicStatus { return l.raft.BasicStatus() },
		tellCleared: func(member, index uint64) { l.sendLeaseMessage(member, msgCleared, index) },
	}
	l.acks = &acks{after: func(d time.Duration, act func()) *time.Timer { return l.after(rate.real(d), act) }}
	if options.IgnoreHolders {
		l.acks.clear(math.MaxUint64)
	}
	l.reads = &readRounds{view: shared, lease: l.lease, askLeader: l.askLeader, onConfirmed: l.becomeCurrent, onTimeout: l.becomeCutOff}
	l.proposals = &proposals{view: shared, batchSize: options.BatchSize, policy: l.writePolicy, send: l.propose}
	l.members = newMembership(shared, env.logger, ticks(options.DropAfter/options.Tick))
	return l
}

// A view is what the parts under the group's lock may read of the node. They change none of it.
type view struct {
	me    *localNode
	state *state
	now   *ticks
}

func (v view) since(then ticks) ticks { return *v.now - then }

// storage is what Raft reads.
type storage struct {
	*raftlog.Log
	state *state
	self  selfRecord
}

func (s storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	return &raftpb.HardState{Term: &s.self.term, Vote: &s.self.vote, Commit: &s.self.commit}, s.state.configuration(), nil
}

// Snapshot has no data. The snapshotSender puts a real one in its place.
func (s storage) Snapshot() (*raftpb.Snapshot, error) { return s.state.snapshot(), nil }

// start creates Raft's node from what was stored.
func (l *loop) start(stored records) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log, *l.state = stored.log, *stored.state
	l.level.Store(uint32(l.state.level.number()))
	l.applying.replayUntil = stored.self.commit
	l.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        l.me.id,
		HeartbeatTick:             int(heartbeatEvery),
		ElectionTick:              int(electionAfter),
		Storage:                   storage{l.log, l.state, stored.self},
		Applied:                   l.state.index,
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
		Logger:                    &raft.DefaultLogger{Logger: slog.NewLogLogger(l.logger.Handler(), slog.LevelDebug)},
	})
	if err != nil {
		return err
	}
	l.life.enter(catchingUp)
	l.dispatchReady(false)
	return nil
}

// stop fails every write, and ends the workers. It returns false if the node had stopped already.
func (l *loop) stop(cause error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed := l.life.enter(stopped)
	l.life.cancel(cause)
	l.proposals.failAll()
	return changed
}

// drive runs act under the group's lock, and then passes on all that Raft has come to want.
func (l *loop) drive(act func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	act()
	l.dispatchReady(false)
}

func (l *loop) dispatchReady(afterTick bool) {
	if !l.life.phase().runsRaft() {
		return
	}
	grants := l.grantor.updateClearance()
	for l.raft.HasReady() {
		ready := l.raft.Ready()
		l.dispatch(ready.Messages)
		l.sendHeartbeats(afterTick)
		if ready.SoftState != nil {
			l.setLeader(ready.Lead)
		}
		for _, answer := range ready.ReadStates {
			l.reads.answer(answer.RequestCtx, answer.Index, l.raft.BasicStatus().GetTerm())
			l.applying.heardOf(answer.Index)
		}
	}
	if grants != nil {
		l.grantor.tellWriters(grants)
	}
}

func (l *loop) dispatch(messages []*raftpb.Message) {
	for _, m := range messages {
		switch m.GetType() {
		case raftpb.MsgStorageAppend:
			l.toDisk.push(logJob{write: m, snapshot: l.applying.takeSnapshot(m.GetSnapshot())})
		case raftpb.MsgStorageApply:
			l.unapplied.add(m.GetEntries())
			l.toApply.push(m)
		case raftpb.MsgSnap:
			l.sendSnapshot(m)
		case raftpb.MsgApp:
			l.send(l.grantor.withClearance(m))
		case raftpb.MsgHeartbeat:
			l.heartbeats[m.GetTo()] = m
		case raftpb.MsgHeartbeatResp:
			l.send(l.withDiskReport(m))
		case raftpb.MsgPreVote:
			if l.standsForElection() {
				l.send(m)
			}
		default:
			l.send(m)
		}
	}
}

// sendHeartbeats leaves some out. Raft makes one for every member at each
// read-index, but needs replies only to the last, and only from voters. Each
// reply from a member that lags would also make Raft send its entries again.
// So only the heartbeats that a tick made go to everyone.
func (l *loop) sendHeartbeats(afterTick bool) {
	if len(l.heartbeats) == 0 {
		return
	}
	for i := range l.state.members {
		to := &l.state.members[i]
		if m := l.heartbeats[to.ID]; m != nil && (afterTick || to.votes && !l.members.lagging[to.ID]) {
			l.send(l.grantor.withClearance(m))
		}
	}
	clear(l.heartbeats)
}

// deliver passes on the messages that waited for a write or an apply.
func (l *loop) deliver(messages []*raftpb.Message) {
	for _, m := range messages {
		if m.GetTo() == l.me.id {
			l.step(m)
		} else if l.life.phase().runsRaft() {
			l.send(m)
		}
	}
}

// receive takes another member's messages. An error means that this node cannot go on.
func (l *loop) receive(route wire.Route, messages []*raftpb.Message) (err error) {
	l.drive(func() {
		l.members.hear(route)
		for _, m := range messages {
			switch m.GetType() {
			case raftpb.MsgHeartbeat:
				// A heartbeat commits only what this node has said that it stored. If that is missing, Raft would panic.
				if m.GetCommit() > l.log.Last() && m.GetTerm() >= l.raft.BasicStatus().GetTerm() {
					err = errLostEntries
					return
				}
				// The only voter can hear from a leader that it does not know only if it has forgotten that the group grew.
				if l.leads() && l.state.find(m.GetFrom()) == nil && l.state.isOnlyVoter(l.me.id) {
					err = errLostEntries
					return
				}
				l.leader.heardAt = l.now
				l.acks.clear(m.GetRejectHint())
			case raftpb.MsgApp:
				l.applying.heardOf(m.GetCommit())
				l.acks.clear(m.GetRejectHint())
			case raftpb.MsgHeartbeatResp:
				l.noteDiskReport(m)
			case raftpb.MsgReadIndex:
				l.grantor.grantWithin(m)
			case msgApplied, msgLeaseReturned, msgCleared:
				l.receiveLeaseMessage(m)
				continue
			default:
			}
			l.step(m)
		}
	})
	return err
}

// step ignores Raft's refusals, which mean the same as a lost message.
func (l *loop) step(m *raftpb.Message) {
	switch {
	case m.GetType() != raftpb.MsgProp || !l.raftLeads():
		_ = l.raft.Step(m)
	case isChange(m.GetEntries()[0]):
		l.acceptChange(m)
	default:
		l.acceptProposal(m)
	}
}

func (l *loop) proposalMessage(entry *raftpb.Entry) *raftpb.Message {
	return &raftpb.Message{Type: raftpb.MsgProp.Enum(), From: new(l.me.id), Entries: []*raftpb.Entry{entry}}
}

// propose sends a batch of writes to the leader, and returns false if there is none.
func (l *loop) propose(data []byte) bool {
	if l.leader.id == 0 {
		return false
	}
	l.step(l.proposalMessage(&raftpb.Entry{Data: data}))
	return true
}

func (l *loop) writePolicy() writePolicy {
	switch phase := l.life.phase(); {
	case phase.waitsForGroup():
		return sendWrites
	case phase == cutOff && l.now-l.reads.confirmedAt < writePatience:
		return holdWrites
	}
	return failWrites
}

// confirm waits for a read round that begins after the call. With
// needs, it may stop sooner, once that is false of every entry that is left.
func (l *loop) confirm(needs func(*filter.Busy) bool) error {
	if !l.life.phase().waitsForGroup() {
		return filter.ErrCutOff
	}
	var r *round
	l.drive(func() { r = l.reads.join() })
	var late <-chan struct{}
	if needs != nil {
		late = r.late
	}
	for {
		select {
		case <-r.done:
			return r.err
		case <-l.life.ctx.Done():
			return filter.ErrCutOff
		case <-late:
		}
		var awaited []*unappliedEntry
		l.drive(func() { awaited = l.unapplied.awaitedBy(r, l.state.index) })
		switch {
		case awaited == nil: // they may be on their way
			again := make(chan struct{})
			time.AfterFunc(lateAfter, func() { close(again) })
			late = again
		case slices.ContainsFunc(awaited, func(e *unappliedEntry) bool { return e.mayWrite(needs) }):
			late = nil
		default:
			return nil
		}
	}
}

func (l *loop) becomeCurrent() {
	if l.life.enter(current) {
		l.logger.Info("this node has caught up with its group")
		if !l.me.sidecar && l.steady.LacksSteadyTime() {
			l.proposals.add(newWrite(&filter.Entry{}, nil)) // the leader stamps it
		}
		l.proposals.sendNext()
	}
}

func (l *loop) becomeCutOff() {
	if l.life.enter(cutOff) {
		l.onCutOff()
		if l.state.index > 0 { // a new node that waits for its first snapshot is no cause for alarm
			l.logger.Warn(filter.ErrCutOff.Error())
		}
	}
	// A leader whose disk has stalled still sends heartbeats, so nobody else would call an election.
	if l.log.Last() < l.members.commitAtReview {
		l.handOver()
	}
}

func (l *loop) runClock(ctx context.Context) error {
	clock := time.Tick(l.life.tick)
	for {
		select {
		case <-clock:
			l.tick()
		case <-ctx.Done():
			return nil
		}
	}
}

func (l *loop) tick() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.now++
	l.raft.Tick()
	l.lease.tick()
	l.renewIfDue()
	l.reads.tick(l.life.phase() == current, l.applying.inLongEntry(l.now))
	l.proposals.tick()
	if l.now%reviewEvery == 0 {
		l.review()
	}
	l.dispatchReady(true)
}

// await polls until done, which runs under the lock, is true.
func (l *loop) await(ctx context.Context, done func() bool) error {
	polls := time.Tick(l.life.tick / 10)
	for {
		var isDone bool
		l.drive(func() { isDone = done() })
		if isDone {
			return nil
		}
		select {
		case <-polls:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-l.life.ctx.Done():
			return context.Cause(l.life.ctx)
		}
	}
}
