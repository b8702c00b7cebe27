package group

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/wire"
	"github.com/weir/weir/internal/codec"
)

const (
	// A member that has not been heard for this long is silent.
	silentAfter ticks = 40
	// A rebuild is given up when the member that runs it has been silent for this long.
	claimPatience ticks = 600
)

// peer is what this node has lately heard of another, which may be ahead of the state.
type peer struct {
	address string
	heard   ticks
	lost    bool
}

func (g *Group) hear(route wire.Route) {
	g.peers[route.From] = peer{address: route.Address, heard: g.now}
}

// silence is how long a leader has gone without hearing from a member.
func (g *Group) silence(id uint64) ticks {
	if id == g.id {
		return 0
	}
	return g.now - max(g.peers[id].heard, g.term.began)
}

func (g *Group) address(id uint64) string {
	p := g.peers[id]
	if m := g.state.find(id); m != nil && (p.address == "" || g.now-p.heard >= silentAfter) {
		return m.Address
	}
	return p.address
}

func (g *Group) locate(id uint64) (address string, _ wire.Route) {
	g.drive(func() { address = g.address(id) })
	return address, g.routeTo(id)
}

func (g *Group) routeTo(id uint64) wire.Route {
	return wire.Route{Group: g.group, From: g.id, To: id, Address: g.Address, Expected: id != 0}
}

func (g *Group) lose(id uint64, cause error) {
	g.drive(func() {
		g.node.ReportUnreachable(id)
		if p := g.peers[id]; !p.lost && g.state.find(id) != nil && g.now-p.heard >= electionAfter {
			p.lost = true
			g.peers[id] = p
			g.Logger.Warn("cannot reach a member", "id", filter.MemberName(id), "address", g.address(id), "error", cause)
		}
	})
}

// eachFollower visits nobody unless this node leads.
func (g *Group) eachFollower(visit func(id uint64, progress tracker.Progress)) {
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if g.leads() && id != g.id {
			visit(id, progress)
		}
	})
}

// tendMembers promotes a node that has caught up, or drops one that has gone.
func (g *Group) tendMembers() {
	maps.DeleteFunc(g.peers, func(id uint64, p peer) bool { return g.now-p.heard > claimPatience && g.state.find(id) == nil })
	var next *change
	g.eachFollower(func(id uint64, progress tracker.Progress) {
		g.term.lagging[id] = progress.Match < g.term.commit
		switch m := g.state.find(id); {
		case m == nil:
		case g.isGone(m):
			next = &change{drop, m.profile}
		case !m.votes && !m.Sidecar && g.silence(id) < electionAfter && g.term.commit > 0 && !g.term.lagging[id]:
			next = &change{promote, m.profile}
		}
	})
	if g.term.commit = g.node.BasicStatus().GetCommit(); next != nil {
		g.proposeChange(*next)
	}
}

// isGone is true of a voter only once another node has taken its address, as one does that has lost its disk.
func (g *Group) isGone(m *member) bool {
	if g.silence(m.ID) < silentAfter {
		return false
	}
	return !m.votes && g.duration(g.silence(m.ID)) >= g.DropAfter || slices.ContainsFunc(g.state.members, func(other member) bool {
		return other.Address == m.Address && g.silence(other.ID) < electionAfter
	})
}

// proposeChange leaves it to [state.apply] to say what Raft makes of the change.
func (g *Group) proposeChange(ch change) {
	data, _ := proto.Marshal(&raftpb.ConfChange{Type: raftpb.ConfChangeUpdateNode.Enum(), Context: codec.Append(nil, ch.code)}) // it has no field that can fail
	g.stepProposal(&raftpb.Entry{Type: raftpb.EntryConfChange.Enum(), Data: data})
}

func decodeChange(entry *raftpb.Entry) (ch change, _ error) {
	var envelope raftpb.ConfChange
	if err := proto.Unmarshal(entry.GetData(), &envelope); err != nil {
		return ch, err
	}
	err := codec.Decode(envelope.GetContext(), ch.code)
	return ch, err
}

// acceptChange runs on the leader, which leaves its own removal to the next. Otherwise it
// could stop before the others knew that it was committed, while they still needed its vote.
func (g *Group) acceptChange(m *raftpb.Message) {
	if ch, err := decodeChange(m.GetEntries()[0]); err == nil && ch.action == remove && ch.ID == g.id {
		g.handOver()
	} else if err == nil {
		_ = g.node.Step(m)
	}
}

func (g *Group) logChange(ch change) {
	what := [...]string{enrol: "a node joined", promote: "a member now votes", drop: "a silent member was dropped", remove: "a member was removed"}
	g.Logger.Info(what[ch.action], "id", filter.MemberName(ch.ID), "address", ch.Address, "sidecar", ch.Sidecar)
}

// change proposes until done is true here. Raft takes one change at a time, and drops the others.
func (g *Group) change(ctx context.Context, ch change, done func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, g.duration(writePatience), filter.ErrUnconfirmed)
	defer cancel()
	proposed := -askEvery
	return g.await(ctx, func() bool {
		if !done() && g.now-proposed >= askEvery {
			proposed = g.now
			g.proposeChange(ch)
		}
		return done()
	})
}

// Remove takes a member, named by its id or its address, out of the group for good.
func (g *Group) Remove(ctx context.Context, which string) error {
	if err := g.Confirm(); err != nil {
		return err
	}
	var found []member
	var votes, answers int
	members := g.members()
	for i, status := range g.survey(ctx, members) {
		if m := members[i]; status.ID == which || m.Address == which {
			found = append(found, m)
		} else if m.votes {
			if votes++; status.Reachable {
				answers++
			}
		}
	}
	switch {
	case len(found) == 0:
		return fmt.Errorf("no member has the id or address %.128q", which)
	case len(found) > 1:
		return fmt.Errorf("%d members have that address; give an id", len(found))
	case votes == 0:
		return errors.New("that is the group's only voter")
	case found[0].votes && 2*answers <= votes:
		return fmt.Errorf("the group would have no majority: of the other %d voters, %d answer", votes, answers)
	}
	err := g.change(ctx, change{remove, found[0].profile}, func() bool { return slices.Contains(g.state.removed, found[0].ID) })
	if found[0].ID == g.id && errors.Is(context.Cause(g.ctx), errRemoved) { // it heard so, and is stopping
		return nil
	}
	return err
}

func (g *Group) members() (members []member) {
	g.drive(func() { members = slices.Clone(g.state.members) })
	return members
}

// Gone reports whether this node leads, and has given up on a member's rebuilds.
func (g *Group) Gone(id uint64) (gone bool) {
	g.drive(func() { gone = g.leads() && (g.state.find(id) == nil || g.silence(id) >= claimPatience) })
	return gone
}

// handOver asks the voter that is furthest on to lead instead, and reports whether there is one.
func (g *Group) handOver() bool {
	var heir, furthest uint64
	g.eachFollower(func(id uint64, progress tracker.Progress) {
		if !progress.IsLearner && g.silence(id) < electionAfter && progress.Match > furthest {
			heir, furthest = id, progress.Match
		}
	})
	if heir != 0 {
		g.node.TransferLeader(heir)
	}
	return heir != 0
}
