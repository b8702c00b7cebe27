package group

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/wire"
)

// MemberStatus describes one node of a group. Members send it to each other as JSON, so its fields keep their names.
type MemberStatus struct {
	ID      string
	Address string
	// Endpoint is where its clients reach it. The first release does not say.
	Endpoint string
	// Role is leader, follower, joining (it will vote once it has caught up), sidecar,
	// waiting (it is in no group yet), starting or stopped.
	Role string
	// MaxMemory limits the whole group, if the member votes.
	MaxMemory int64
	// Reachable is false for another member that did not answer. Nothing below is known of it.
	Reachable bool
	// Version is that of its build, or empty for the first release, which reports none.
	Version string
	// Level is the highest that its build can apply, and GroupLevel the highest that it may write.
	Level, GroupLevel filter.Level
	// Current means that it can answer "absent".
	Current bool
	// Ready means that it is current, and that the next voter can be stopped. The first release does not say.
	Ready bool
	// Applied is its position in the group's log, and Lag how many entries it has yet to apply.
	Applied, Lag uint64
	// Staleness is how long ago it last knew that it had every write.
	Staleness time.Duration
	// Leader is the address of the leader, if it knows of one.
	Leader           string
	Voters, Sidecars int
	// Lease is what is left of its read lease, and GroupLease the longest that the group grants.
	Lease, GroupLease time.Duration
	// LeaseWait is how long its batches of writes have waited for holders, in all.
	LeaseWait time.Duration
	// LeaseHolders is known only to the leader. LeaseOverruns counts
	// the times that writes waited until a lease ran out, while it led.
	LeaseHolders  int
	LeaseOverruns uint64
}

// State is current, behind or unreachable.
func (m MemberStatus) State() string {
	switch {
	case m.Current:
		return "current"
	case m.Reachable:
		return "behind"
	}
	return "unreachable"
}

// report is what a node tells another of itself.
type report struct {
	Group uint64
	MemberStatus
}

// Status describes this node.
func (g *Group) Status() MemberStatus {
	status := MemberStatus{Address: g.me.address}
	if phase := g.life.phase(); phase.runsRaft() {
		g.loop.drive(func() { status = g.loop.status() })
	} else {
		status.Role = phase.String()
	}
	status.Reachable, status.Version, status.Level = true, g.me.build.version, g.me.build.level
	status.Endpoint = g.config.Endpoint
	return status
}

func (l *loop) status() MemberStatus {
	me := member{profile: l.me.profile()}
	if m := l.state.find(me.ID); m != nil {
		me.votes = m.votes
	}
	status := describe(me, l.leads())
	status.Current, status.GroupLevel = l.life.phase() == current, l.state.level.number()
	status.Ready = l.isReady()
	status.Applied, status.Staleness = l.state.index, l.life.duration(l.now-l.reads.confirmedAt)
	status.Lag = max(l.applying.knownCommit, l.raft.BasicStatus().GetCommit(), l.state.index) - l.state.index
	status.Lease, status.GroupLease = l.lease.remaining(), l.state.lease
	status.LeaseWait, status.LeaseOverruns = l.acks.waited, l.leaseOverruns
	if gs := l.grantor.updateClearance(); gs != nil {
		status.LeaseHolders = len(gs.holders)
	}
	// A sidecar holds no election, so its Raft would remember a dead leader for ever.
	if l.leads() || l.now-l.leader.heardAt < silentAfter {
		status.Leader = l.members.address(l.leader.id)
	}
	for _, m := range l.state.members {
		if m.votes {
			status.Voters++
		} else if m.Sidecar {
			status.Sidecars++
		}
	}
	return status
}

// describe gives what the state alone says of a member.
func describe(m member, leads bool) MemberStatus {
	status := MemberStatus{ID: filter.MemberName(m.ID), Address: m.Address, Role: "joining", MaxMemory: m.MaxMemory}
	switch {
	case m.Sidecar:
		status.Role = "sidecar"
	case leads:
		status.Role = "leader"
	case m.votes:
		status.Role = "follower"
	}
	return status
}

func (g *Group) answerStatus(context.Context, wire.Route, io.Reader) (any, error) {
	if g.life.phase() == waiting {
		return report{}, nil
	}
	return report{g.me.group, g.Status()}, nil
}

// Members describes every member as it describes itself, but measures each one's lag from the furthest.
func (g *Group) Members(ctx context.Context) []MemberStatus {
	_ = g.Confirm() // a node that is cut off lists the members that it knows
	members := g.loop.memberList()
	if len(members) == 0 {
		return []MemberStatus{g.Status()}
	}
	statuses := g.survey(ctx, members)
	var furthest uint64
	for _, s := range statuses {
		furthest = max(furthest, s.Applied+s.Lag)
	}
	for i, s := range statuses {
		if s.Reachable {
			statuses[i].Lag = furthest - s.Applied
		}
	}
	return statuses
}

// survey asks all the members at once.
func (g *Group) survey(ctx context.Context, members []member) []MemberStatus {
	ctx, cancel := context.WithTimeout(ctx, g.life.duration(silentAfter))
	defer cancel()
	statuses := make([]MemberStatus, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		asking.Go(func() { statuses[i] = g.askStatus(ctx, m) })
	}
	asking.Wait()
	return statuses
}

func (g *Group) askStatus(ctx context.Context, m member) MemberStatus {
	if m.ID == g.me.id {
		return g.Status()
	}
	// The first release's reply has no levels, and leaves these as they are.
	reply := report{MemberStatus: MemberStatus{Level: filter.ReleasedLevel, GroupLevel: filter.ReleasedLevel}}
	address, route := g.loop.locate(m.ID)
	if err := g.client.Call(ctx, address, statusPath, route, nil, &reply); err != nil {
		return describe(m, false)
	}
	return reply.MemberStatus
}
