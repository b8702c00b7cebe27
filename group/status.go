package group

import (
	"context"
	"io"
	"sync"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/wire"
)

// report is what a node tells another of itself.
type report struct {
	Group uint64
	filter.MemberStatus
}

// Status describes this node.
func (g *Group) Status() (status filter.MemberStatus) {
	if !g.started.Load() {
		return filter.MemberStatus{Address: g.Address, Role: "starting", Reachable: true}
	}
	g.drive(func() {
		me := member{profile: g.profile(g.identity)}
		if m := g.state.find(g.id); m != nil {
			me.votes = m.votes
		}
		status = describe(me, g.leads())
		status.Reachable, status.Current = true, g.current
		status.Applied, status.Staleness = g.state.index, g.duration(g.now-g.confirmedAt)
		status.Lag = max(g.newest, g.node.BasicStatus().GetCommit(), g.state.index) - g.state.index
		if g.leads() || g.now-g.ledAt < silentAfter { // a sidecar holds no election, and would remember its last for ever
			status.Leader = g.address(g.leader)
		}
		for _, m := range g.state.members {
			if m.votes {
				status.Voters++
			} else if m.Sidecar {
				status.Sidecars++
			}
		}
	})
	return status
}

func describe(m member, leads bool) filter.MemberStatus {
	status := filter.MemberStatus{ID: filter.MemberName(m.ID), Address: m.Address, Role: "joining", MaxMemory: m.MaxMemory}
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
	return report{g.group, g.Status()}, nil
}

// Members describes every member as it describes itself. Their lags are behind the furthest.
func (g *Group) Members(ctx context.Context) []filter.MemberStatus {
	_ = g.Confirm() // a node that is cut off lists the members that it knows
	members := g.members()
	if len(members) == 0 {
		return []filter.MemberStatus{g.Status()}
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

func (g *Group) survey(ctx context.Context, members []member) []filter.MemberStatus {
	ctx, cancel := context.WithTimeout(ctx, g.duration(silentAfter))
	defer cancel()
	statuses := make([]filter.MemberStatus, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		asking.Go(func() {
			var reply report
			switch address, route := g.locate(m.ID); {
			case m.ID == g.id:
				statuses[i] = g.Status()
			case g.client.Call(ctx, address, statusPath, route, nil, &reply) == nil:
				statuses[i] = reply.MemberStatus
			default:
				statuses[i] = describe(m, false)
			}
		})
	}
	asking.Wait()
	return statuses
}
