package group

import (
	"context"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/weir/weir/internal/codec"
)

// reviewEvery is how often a leader looks over its followers and its own disk.
const reviewEvery ticks = 4

// leadership is who leads, and what this node remembers while it does.
type leadership struct {
	id      uint64 // 0 during an election
	heardAt ticks  // when its last heartbeat came

	// accepted has each member's last proposal in this term, so that a resend takes no room in the log.
	accepted map[uint64]serial
	// inIntake counts the proposals that are in the intake, and intakeMovedAt is when that last made progress.
	inIntake      int
	intakeMovedAt ticks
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
	l.reads.ask()
	l.proposals.resend()
}

func (l *loop) beginTerm() {
	l.members.beginTerm()
	ctx, cancel := context.WithCancel(l.life.ctx)
	l.leader.accepted, l.leader.stopDuties = map[uint64]serial{}, cancel
	l.life.workers.Go(func() { l.whileLeading(ctx) })
}

// campaignIfAlone spares a lone voter the wait for an election.
func (l *loop) campaignIfAlone() {
	l.drive(func() {
		if voters := l.state.configuration().GetVoters(); len(voters) == 1 && voters[0] == l.me.id {
			_ = l.raft.Campaign() // if that fails, the election timeout tries again
		}
	})
}

// acceptProposal passes a member's proposal to the intake, unless it is a resend.
func (l *loop) acceptProposal(data []byte) {
	p := new(proposal)
	if !l.leads() || codec.Decode(data, p.code) != nil || !p.serial.after(l.leader.accepted[p.member]) {
		return
	}
	l.leader.accepted[p.member] = p.serial
	if l.leader.inIntake == 0 {
		l.leader.intakeMovedAt = l.now
	}
	l.leader.inIntake++
	l.toIntake.push(p)
}

// appendProposal takes a proposal back from the intake. If it does not reach the log, a resend will be accepted.
func (l *loop) appendProposal(p *proposal, data []byte) {
	l.drive(func() {
		l.leader.inIntake--
		l.leader.intakeMovedAt = l.now
		if l.raftLeads() {
			if err := l.raft.Step(l.proposalMessage(&raftpb.Entry{Data: data})); err == nil {
				return
			}
		}
		if l.leader.accepted[p.member] == p.serial {
			delete(l.leader.accepted, p.member)
		}
	})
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
	if next == nil {
		next = l.members.levelRise()
	}
	if next != nil {
		l.step(l.proposalMessage(next.entry()))
	}
	// No write can pass a leader whose disk does not even say how full it is.
	if l.leader.inIntake > 0 && l.now-l.leader.intakeMovedAt >= readPatience {
		l.handOver()
	}
}

// handOver asks another voter to lead instead, and reports whether there is one.
func (l *loop) handOver() bool {
	successor := l.members.successor(l.followers())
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
