package group

import (
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/codec"
)

// A grantor gives out read leases while its node leads, and tells writers when their
// writes are cleared. It runs under the group's lock. See lease.go.
type grantor struct {
	view
	longest    time.Duration // this node's setting
	rate       clockRate
	raftStatus func() raft.BasicStatus
	// tellCleared sends a member the last entry that it may acknowledge.
	tellCleared func(member, index uint64)
	onOverrun   func(member uint64)

	leads     bool
	electedAt clock.Time
	grants    *grants // nil until it is needed; see activeGrants
}

func (g *grantor) beginTerm() { g.leads, g.electedAt = true, clock.Now() }

func (g *grantor) endTerm() { g.leads, g.grants = false, nil }

// grantWithin writes the length of a lease into another member's request, which Raft will return with the index.
func (g *grantor) grantWithin(m *raftpb.Message) {
	var request readRequest
	if entries := m.GetEntries(); len(entries) == 1 && codec.Decode(entries[0].GetData(), request.code) == nil {
		g.grant(m.GetFrom(), &request)
		entries[0].Data = codec.Append(nil, request.code)
	}
}

// grant must come in the same call of drive as Raft's choice of the index, so that no write is cleared between the two.
func (g *grantor) grant(member uint64, request *readRequest) {
	length := min(request.wanted, g.longest, g.state.lease)
	if length <= 0 || g.state.find(member) == nil {
		return
	}
	if gs, commit := g.activeGrants(); gs != nil {
		gs.add(member, request.incarnation, grant{commit, clock.Now().Add(g.rate.real(length))})
		request.granted = length
	}
}

// activeGrants returns nil unless this node leads, and has applied an entry of its own term.
// Until then it does not know what is committed, or how long its predecessors' leases were.
func (g *grantor) activeGrants() (_ *grants, commit uint64) {
	if !g.leads {
		return nil, 0
	}
	status := g.raftStatus()
	if status.RaftState != raft.StateLeader || status.GetTerm() != g.state.term {
		return nil, 0
	}
	if g.grants == nil || g.grants.term != g.state.term {
		inherited := g.state.lease
		if g.state.term == foundingTerm+1 { // this is the group's first leader
			inherited = 0
		}
		g.grants = newGrants(g.state.term, g.electedAt.Add(g.rate.real(inherited)), g.onOverrun)
	}
	return g.grants, status.GetCommit()
}

// lengthChange returns the change of the group's length of a lease that is due, if any.
func (g *grantor) lengthChange() *change {
	gs, _ := g.activeGrants()
	if gs == nil {
		return nil
	}
	return gs.nextLength(clock.Now(), g.state.lease, g.state.level.allowedLease(g.longest))
}

// allowedLease is 0 while the group may have a member of the first release, which would not wait for holders.
func (l groupLevel) allowedLease(setting time.Duration) time.Duration {
	if l.number() < filter.SecondLevel {
		return 0
	}
	return setting
}

// noteWrite comes as a member's proposal begins to apply. That member will wait to hear that it is cleared.
func (g *grantor) noteWrite(member uint64) {
	if gs, _ := g.activeGrants(); gs != nil && g.state.lease > 0 {
		gs.awaited[member] = g.state.index + 1
	}
}

// noteApplied hears from a holder what it has applied.
func (g *grantor) noteApplied(member, index uint64) {
	if g.grants != nil {
		g.grants.noteApplied(member, index)
	}
}

// takeBack hears that a holder has stopped answering.
func (g *grantor) takeBack(member, incarnation uint64) {
	if g.grants != nil {
		g.grants.takeBack(member, incarnation)
	}
}

// updateClearance returns nil unless this node leads a group that has leases.
func (g *grantor) updateClearance() *grants {
	if g.state.lease == 0 {
		return nil
	}
	gs, commit := g.activeGrants()
	if gs != nil {
		gs.update(clock.Now(), commit)
	}
	return gs
}

// withClearance spares a writer a message of its own, if it is cleared by the time that it hears of its commit.
func (g *grantor) withClearance(m *raftpb.Message) *raftpb.Message {
	if g.grants != nil && g.state.lease > 0 {
		m.RejectHint = new(g.grants.tell(m.GetTo()))
	}
	return m
}

// tellWriters takes what updateClearance returned.
func (g *grantor) tellWriters(gs *grants) {
	for _, member := range gs.untold() {
		g.tellCleared(member, gs.tell(member))
	}
}
