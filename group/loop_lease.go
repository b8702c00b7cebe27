package group

import (
	"time"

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
	l.grantor.grant(l.me.id, &request)
	l.raft.ReadIndex(codec.Append(nil, request.code))
}

func (l *loop) noteOverrun(member uint64) {
	l.leaseOverruns++
	l.logger.Warn("writes waited for a member until its read lease ran out", "id", filter.MemberName(member), "address", l.members.address(member))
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
	switch m.GetType() {
	case msgCleared:
		l.acks.clear(m.GetIndex())
	case msgApplied:
		l.grantor.noteApplied(m.GetFrom(), m.GetIndex())
	case msgLeaseReturned:
		l.grantor.takeBack(m.GetFrom(), m.GetIndex())
	default:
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
