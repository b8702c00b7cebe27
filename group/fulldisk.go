package group

import (
	"slices"

	"go.etcd.io/raft/v3/raftpb"
)

// A leader refuses the adds that its own disk has no space for, while a follower
// with a full disk merely falls behind. So a voter with space leads if it can:
//
//  1. Each reply to a heartbeat says whether its sender's disk is nearly full.
//  2. A leader whose disk is nearly full hands over to a voter whose disk is not.
//  3. A voter whose disk is nearly full lets the others stand for election first. It
//     must stand in the end, as it may have the longest log, or every disk may be full.

const (
	// diskIsFull goes in a field that Raft does not use in a heartbeat's reply. The
	// first release neither sets nor reads it, and so counts as having space.
	diskIsFull uint64 = 1
	// standBackFor outlasts the longest election timeout of the others.
	standBackFor = 3 * electionAfter
	// handOverEvery spaces out attempts that fail, as the leader takes no writes during one.
	handOverEvery = 8 * electionAfter
)

func (l *loop) withDiskReport(reply *raftpb.Message) *raftpb.Message {
	if l.nearlyFull() {
		reply.RejectHint = new(diskIsFull)
	}
	return reply
}

func (l *loop) noteDiskReport(reply *raftpb.Message) {
	if l.leads() {
		l.leader.hasSpace[reply.GetFrom()] = reply.GetRejectHint() != diskIsFull
	}
}

func (l *loop) standsForElection() bool {
	return l.now-l.leader.heardAt >= standBackFor || !l.nearlyFull()
}

// followersWithSpace leaves out those that lag too, whose disks may have stalled.
func (l *loop) followersWithSpace() []follower {
	return slices.DeleteFunc(l.followers(), func(f follower) bool { return !l.leader.hasSpace[f.id] || l.members.lagging[f.id] })
}

func (l *loop) handOverIfFull() {
	if l.now < l.leader.nextHandOver || !l.nearlyFull() {
		return
	}
	if successor := l.members.successor(l.followersWithSpace()); successor != 0 {
		l.logger.Warn("the disk is nearly full, so another voter is to lead", "address", l.members.address(successor))
		l.leader.nextHandOver = l.now + handOverEvery
		l.raft.TransferLeader(successor)
	}
}
