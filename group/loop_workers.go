package group

import (
	"context"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/wire"
)

// This file has what the workers ask of the loop, and report to it.

// longestEntry is how long an entry may take to apply before the node counts as stuck.
const longestEntry ticks = 400

// applyProgress is what the loop knows of the entries and snapshots on their way to the applier.
type applyProgress struct {
	replayUntil uint64   // what was known to be committed at the start
	knownCommit uint64   // the furthest commit that the node has heard of
	entryBegan  ticks    // when the applier began its entry, or 0
	ownWrites   []*write // this node's in that entry

	offered       *receivedSnapshot // while Raft decides whether it wants it
	snapshotIndex uint64            // of the last snapshot that Raft accepted
}

func (p *applyProgress) heardOf(commit uint64) { p.knownCommit = max(p.knownCommit, commit) }

// inLongEntry is true during a large COPY, say. Every node takes its time over that, and none is behind.
func (p *applyProgress) inLongEntry(now ticks) bool {
	return p.entryBegan != 0 && now-p.entryBegan > heartbeatEvery && now-p.entryBegan < longestEntry
}

// takeSnapshot returns the snapshot on offer if Raft has accepted it.
func (p *applyProgress) takeSnapshot(accepted *raftpb.Snapshot) (taken *receivedSnapshot) {
	if !raft.IsEmptySnap(accepted) {
		taken, p.offered = p.offered, nil
		p.snapshotIndex = taken.state.index
	}
	return taken
}

// offerSnapshot gives Raft the leader's message, and reports whether it wants the snapshot installed.
func (l *loop) offerSnapshot(m *raftpb.Message, snapshot *receivedSnapshot) (accepted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.applying.offered = snapshot
	l.step(m)
	l.dispatchReady(false)
	accepted, l.applying.offered = l.applying.offered == nil, nil
	return accepted
}

func (l *loop) reportSnapshot(to uint64, outcome raft.SnapshotStatus) {
	l.drive(func() { l.raft.ReportSnapshot(to, outcome) })
}

// logWritten follows the sync of some jobs.
func (l *loop) logWritten(jobs []logJob) {
	l.drive(func() {
		for _, job := range jobs {
			l.log.Append(job.write.GetEntries())
			l.deliver(job.write.GetResponses())
			if job.synced != nil {
				close(job.synced)
			}
		}
	})
}

// syncLog waits until all that Raft has asked to store so far is durable, the commit index included.
func (l *loop) syncLog() error {
	job := logJob{synced: make(chan struct{})}
	l.toDisk.push(job)
	select {
	case <-job.synced:
		return nil
	case <-l.life.ctx.Done():
		return context.Cause(l.life.ctx)
	}
}

func (l *loop) proposalBegins(p *proposal) []*write {
	l.applying.entryBegan = l.now
	if p.steady != 0 && !l.leads() {
		l.steady.FollowSteadyTime(p.steady, l.life.phase() == current)
	}
	l.applying.ownWrites = l.proposals.resolve(p)
	l.grantor.noteWrite(p.member)
	return l.applying.ownWrites
}

func (l *loop) changeApplied(index uint64, ch change, forRaft *raftpb.ConfChangeType) {
	isNews := index > l.applying.replayUntil
	if level := uint32(l.state.level.number()); level != l.level.Load() {
		l.level.Store(level)
		if isNews {
			l.logger.Info("every member is upgraded, so the group's level has risen", "level", level)
		}
	}
	if isNews && ch.action == setLease {
		l.logger.Info("the group's read leases have a new length", "length", ch.lease)
	}
	// Raft takes its configuration from a snapshot at once, while older entries may still be applying.
	if forRaft == nil || index <= l.applying.snapshotIndex {
		return
	}
	l.raft.ApplyConfChange(&raftpb.ConfChange{Type: forRaft, NodeId: &ch.ID})
	if isNews {
		l.logger.Info(ch.action.outcome(), "id", filter.MemberName(ch.ID), "address", ch.Address, "sidecar", ch.Sidecar)
	}
}

func (l *loop) entryApplied() {
	if l.applying.ownWrites != nil {
		l.acks.add(l.state.index, l.applying.ownWrites, l.state.lease)
	}
	l.applying.entryBegan, l.applying.ownWrites = 0, nil
	l.reportApplied()
	l.unapplied.dropThrough(l.state.index)
	l.reads.finishApplied()
}

func (l *loop) snapshotInstalled() {
	l.unapplied.dropThrough(l.state.index)
	l.log.Reset(l.state.index, l.state.term)
	l.level.Store(uint32(l.state.level.number()))
	l.reads.finishApplied()
}

func (l *loop) locate(id uint64) (address string, _ wire.Route) {
	l.drive(func() { address = l.members.address(id) })
	return address, l.me.routeTo(id)
}

func (l *loop) reportLost(id uint64, cause error) {
	l.drive(func() {
		l.raft.ReportUnreachable(id)
		l.members.noteUnreachable(id, cause)
	})
}

func (l *loop) memberList() (members []member) {
	l.drive(func() { members = slices.Clone(l.state.members) })
	return members
}

// changeUntil proposes a change again and again, as Raft takes one at a time and
// drops the others. It calls next under the lock, until that returns nil.
func (l *loop) changeUntil(ctx context.Context, next func() *change) error {
	ctx, cancel := context.WithTimeoutCause(ctx, l.life.duration(writePatience), filter.ErrUnconfirmed)
	defer cancel()
	proposedAt := -askEvery
	return l.await(ctx, func() bool {
		ch := next()
		if ch != nil && l.now-proposedAt >= askEvery {
			proposedAt = l.now
			l.step(l.proposalMessage(ch.entry()))
		}
		return ch == nil
	})
}
