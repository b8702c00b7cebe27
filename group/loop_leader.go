package group

import (
	"cmp"
	"context"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/weir/weir/internal/codec"
)

// reviewEvery is how often a leader looks over its followers.
const reviewEvery ticks = 4

// leadership is who leads, and what this node remembers while it does.
type leadership struct {
	id      uint64 // 0 during an election
	heardAt ticks  // when its last heartbeat came

	// accepted has each member's last proposal in this term, so that a resend takes no room in the log.
	accepted map[uint64]serial
	// hasSpace is what each member last said of its disk. See fulldisk.go.
	hasSpace     map[uint64]bool
	nextHandOver ticks // no sooner than this does a full disk make it try
	// commits has the commit index at each of the last reviews, oldest first. See pace.go.
	commits [readPatience / reviewEvery]uint64
	// stopDuties ends the goroutine that only a leader runs.
	stopDuties context.CancelFunc
}

func (l *loop) leads() bool { return l.leader.id == l.me.id }

// raftLeads can be ahead of leads, which follows Raft only between calls of drive.
func (l *loop) raftLeads() bool { return l.raft.BasicStatus().RaftState == raft.StateLeader }

// setLeader notes a change of leader, and asks the new one again for all that is outstanding.
func (l *loop) setLeader(id uint64) {
	if id == l.leader.id {
		return
	}
	if l.leads() {
		l.leader.stopDuties()
		l.grantor.endTerm()
	}
	l.leader.id = id
	if id == 0 {
		l.logger.Info("the group has no leader")
		return
	}
	l.logger.Info("the group has a leader", "address", l.members.address(id), "this_node", l.leads())
	if l.leads() {
		l.beginTerm()
	}
	l.reads.askAgain()
	l.proposals.resend()
}

func (l *loop) beginTerm() {
	l.members.beginTerm()
	l.grantor.beginTerm()
	ctx, cancel := context.WithCancel(l.life.ctx)
	l.leader.accepted, l.leader.stopDuties = map[uint64]serial{}, cancel
	l.leader.hasSpace, l.leader.nextHandOver = map[uint64]bool{}, 0
	l.life.workers.Go(func() { l.whileLeading(ctx) })
}

// campaignIfAlone spares a lone voter the wait for an election.
func (l *loop) campaignIfAlone() {
	l.drive(func() {
		if l.state.isOnlyVoter(l.me.id) {
			_ = l.raft.Campaign() // if that fails, the election timeout tries again
		}
	})
}

// acceptProposal stamps a member's proposal and appends it to the leader's log, unless it is a resend.
// One that the disk has no room for is logged as refused, without its entries, so that its member learns the outcome.
func (l *loop) acceptProposal(m *raftpb.Message) {
	var p proposal
	data := m.GetEntries()[0].GetData()
	if !l.leads() || codec.Decode(data, p.code) != nil || !p.serial.after(l.leader.accepted[p.member]) {
		return
	}
	if err := l.reserveSpace(len(data), p.essential); err != nil {
		l.handOverIfFull() // Raft then drops the proposal, and its member sends it to the next leader
		p.refused, p.entries = true, nil
	}
	p.time, p.steady = l.clock().UnixMilli(), l.steady.SteadyTime()
	m.Entries = []*raftpb.Entry{{Data: p.encode()}}
	if err := l.raft.Step(m); err == nil {
		l.leader.accepted[p.member] = p.serial
	}
}

// acceptChange leaves a leader's own removal to the next leader. Otherwise it could
// stop before the others knew that it was committed, while they still needed its vote.
func (l *loop) acceptChange(m *raftpb.Message) {
	switch ch, err := decodeChange(m.GetEntries()[0]); {
	case err != nil:
	case ch.action == removeMember && ch.ID == l.me.id:
		l.handOver()
	default:
		_ = l.raft.Step(m)
	}
}

// followers returns none unless this node leads.
func (l *loop) followers() (followers []follower) {
	if !l.leads() {
		return nil
	}
	l.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if id != l.me.id {
			followers = append(followers, follower{id, progress})
		}
	})
	return followers
}

func (l *loop) review() {
	next := l.members.review(l.followers(), l.raft.BasicStatus().GetCommit())
	if !l.leads() {
		return
	}
	l.noteCommit()
	l.handOverIfFull()
	next = cmp.Or(next, l.members.levelRise(), l.grantor.lengthChange())
	if next != nil {
		l.step(l.proposalMessage(next.entry()))
	}
}

// handOver asks another voter to lead instead, and reports whether there is one.
func (l *loop) handOver() bool {
	successor := cmp.Or(l.members.successor(l.followersWithSpace()), l.members.successor(l.followers()))
	if successor != 0 {
		l.raft.TransferLeader(successor)
	}
	return successor != 0
}

// resign makes a leader hand over, and waits briefly for its successor.
func (l *loop) resign() {
	var hasSuccessor bool
	l.drive(func() { hasSuccessor = l.life.phase().runsRaft() && l.handOver() })
	if hasSuccessor {
		ctx, cancel := context.WithTimeout(l.life.ctx, l.life.duration(electionAfter))
		defer cancel()
		_ = l.await(ctx, func() bool { return l.leader.id != 0 && !l.leads() })
	}
}
