package group

import (
	"context"
	"io"
	"slices"

	"github.com/weir/weir/group/wire"
)

// A write needs only a majority of the voters, so a stream of large ones leaves a
// member on a slower link ever further behind, where it cannot say "absent". A
// writer that can afford to therefore asks the leader, between its writes, to
// wait until the other members have stored all that is committed.
//
// The leader does not wait for a member that lacks what was committed a whole
// readPatience ago, as that one is cut off already. So a member that is dead, or
// too slow to stay current at any pace, costs one such wait.

const pacePath = "/v1/pace"

// Pace waits for the members that are a little behind. It is only a courtesy, so it returns
// at once if the leader cannot be asked, or is of the first release and does not know the request.
func (g *Group) Pace() {
	ctx, cancel := context.WithTimeout(g.life.ctx, g.life.duration(2*readPatience))
	defer cancel()
	var leader uint64
	g.loop.drive(func() { leader = g.loop.leader.id })
	switch leader {
	case 0:
	case g.me.id:
		_ = g.loop.awaitFollowers(ctx)
	default:
		address, route := g.loop.locate(leader)
		_ = g.client.Call(ctx, address, pacePath, route, nil, new(any))
	}
}

func (g *Group) answerPace(ctx context.Context, _ wire.Route, _ io.Reader) (any, error) {
	return nil, g.loop.awaitFollowers(ctx)
}

func (l *loop) awaitFollowers(ctx context.Context) error {
	var commit uint64
	l.drive(func() { commit = l.raft.BasicStatus().GetCommit() })
	return l.await(ctx, func() bool {
		return !slices.ContainsFunc(l.followers(), func(f follower) bool { return l.leader.commits[0] <= f.Match && f.Match < commit })
	})
}

// noteCommit runs at each of a leader's reviews.
func (l *loop) noteCommit() {
	commits := l.leader.commits[:]
	copy(commits, commits[1:])
	commits[len(commits)-1] = l.raft.BasicStatus().GetCommit()
}
