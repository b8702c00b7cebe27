package group

import (
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/codec"
)

// This file joins the three parts of read leases to Raft. See lease.go.

// These messages travel with Raft's, in their order, but Raft never sees them. Each carries one number, in Index.
const (
	// msgApplied tells the leader what a holder has applied.
	msgApplied raftpb.MessageType = 100 + iota
	// msgLeaseReturned tells it which incarnation of a holder has stopped answering.
	msgLeaseReturned
	// msgCleared tells a writer what it may acknowledge. A leader's appends and
	// heartbeats say the same in RejectHint, which Raft uses only in replies.
	msgCleared
)

// HoldsLease reports whether this node certainly has every write that has been acknowledged. It takes no lock.
// A node renews its lease only while this or [Group.LeaseUntil] is being called.
func (g *Group) HoldsLease() bool { return g.loop.lease.isHeld() }

// LeaseUntil is the time until which HoldsLease is true. That is final, unless the node is closed.
func (g *Group) LeaseUntil() clock.Time { return g.loop.lease.currentUntil() }

func (l *loop) after(d time.Duration, act func()) *time.Timer {
	return time.AfterFunc(d, func() { l.drive(act) })
}

func (l *loop) renewIfDue() {
	if l.life.phase() == current && l.lease.isDue(clock.Now()) {
		l.reads.join()
	}
}

// askLeader sends a round's request.
func (l *loop) askLeader(request readRequest) {
	l.grant(l.me.id, &request)
	l.raft.ReadIndex(codec.Append(nil, request.code))
}

// grantWithin writes the length of a lease into another member's request, which Raft will return with the index.
func (l *loop) grantWithin(m *raftpb.Message) {
	var request readRequest
	if entries := m.GetEntries(); len(entries) == 1 && codec.Decode(entries[0].GetData(), request.code) == nil {
		l.grant(m.GetFrom(), &request)
		entries[0].Data = codec.Append(nil, request.code)
	}
}

// grant must come in the same call of drive as Raft's choice of the index, so that no write is cleared between the two.
func (l *loop) grant(member uint64, request *readRequest) {
	length := min(request.wanted, l.lease.length())
	if length <= 0 || l.state.find(member) == nil {
		return
	}
	if gs, commit := l.activeGrants(); gs != nil {
		gs.add(member, request.incarnation, grant{commit, clock.Now().Add(l.lease.rate.real(length))})
		request.granted = length
	}
}

// activeGrants returns nil unless this node leads, and has applied an entry of its own term.
// Until then it does not know what is committed, or how long its predecessors' leases were.
func (l *loop) activeGrants() (_ *grants, commit uint64) {
	if !l.leads() {
		return nil, 0
	}
	status := l.raft.BasicStatus()
	if status.RaftState != raft.StateLeader || status.GetTerm() != l.state.term {
		return nil, 0
	}
	if l.leader.grants == nil || l.leader.grants.term != l.state.term {
		inherited := l.state.lease
		if l.state.term == foundingTerm+1 { // this is the group's first leader
			inherited = 0
		}
		l.leader.grants = newGrants(l.state.term, l.leader.electedAt.Add(l.lease.rate.real(inherited)), l.noteOverrun)
	}
	return l.leader.grants, status.GetCommit()
}

func (l *loop) noteOverrun(member uint64) {
	l.leaseOverruns++
	l.logger.Warn("writes waited for a member until its read lease ran out", "id", filter.MemberName(member), "address", l.members.address(member))
}

// leaseChange returns the change of the group's length of a lease that is due, if any.
func (l *loop) leaseChange() *change {
	gs, _ := l.activeGrants()
	if gs == nil {
		return nil
	}
	return gs.nextLength(clock.Now(), l.state.lease, l.state.level.allowedLease(l.lease.longest))
}

// allowedLease is 0 while the group may have a member of the first release, which would not wait for holders.
func (l groupLevel) allowedLease(setting time.Duration) time.Duration {
	if l.number() < filter.SecondLevel {
		return 0
	}
	return setting
}

// updateClearance returns nil unless this node leads a group that has leases.
func (l *loop) updateClearance() *grants {
	if l.state.lease == 0 {
		return nil
	}
	gs, commit := l.activeGrants()
	if gs != nil {
		gs.update(clock.Now(), commit)
	}
	return gs
}

// withClearance spares a writer a message of its own, if it is cleared by the time that it hears of its commit.
func (l *loop) withClearance(m *raftpb.Message) *raftpb.Message {
	if gs := l.leader.grants; gs != nil && l.state.lease > 0 {
		m.RejectHint = new(gs.tell(m.GetTo()))
	}
	return m
}

func (l *loop) tellWriters(gs *grants) {
	for _, member := range gs.untold() {
		l.sendLeaseMessage(member, msgCleared, gs.tell(member))
	}
}

func (l *loop) sendLeaseMessage(to uint64, kind raftpb.MessageType, number uint64) {
	m := &raftpb.Message{Type: &kind, From: new(l.me.id), To: &to, Index: &number}
	switch to {
	case 0:
	case l.me.id:
		l.receiveLeaseMessage(m)
	default:
		l.send(m)
	}
}

// receiveLeaseMessage needs no term, as what each message says stays true.
func (l *loop) receiveLeaseMessage(m *raftpb.Message) {
	switch gs := l.leader.grants; {
	case m.GetType() == msgCleared:
		l.acks.clear(m.GetIndex())
	case gs == nil:
	case m.GetType() == msgApplied:
		gs.noteApplied(m.GetFrom(), m.GetIndex())
	case m.GetType() == msgLeaseReturned:
		gs.takeBack(m.GetFrom(), m.GetIndex())
	}
}

func (l *loop) reportApplied() {
	if l.lease.mayDelayWrites() {
		l.sendLeaseMessage(l.leader.id, msgApplied, l.state.index)
	}
}

// returnLease spares the next write the wait for a node that is stopping. Nobody may rely on the lease any more.
func (l *loop) returnLease() {
	var delivered <-chan struct{}
	var patience time.Duration
	l.drive(func() {
		l.lease.end()
		if l.life.phase() == current && l.lease.mayDelayWrites() {
			l.sendLeaseMessage(l.leader.id, msgLeaseReturned, l.me.incarnation)
			delivered, patience = l.reads.join().done, min(l.lease.length(), MaxLease) // its request follows on the same stream
		}
	})
	select {
	case <-delivered:
	case <-time.After(patience):
	}
}
