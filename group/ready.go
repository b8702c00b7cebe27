package group

import (
	"context"
	"slices"
)

// Whoever restarts or replaces the voters one by one waits for each to be ready, and then stops
// the next. So a voter is ready only once the group is as strong as it was before the node went:
//
//   - The node is current, and votes.
//   - The member that it replaces does not count any more. One at the node's own address is
//     plain to see. One elsewhere looks like any voter that is down, so a new voter waits
//     until the group can spare another.
//
// That wait ends for good, as a node must go on serving its clients while another voter is down.

// isReady runs under the group's lock.
func (l *loop) isReady() bool {
	me := l.state.find(l.me.id)
	if me == nil || l.life.phase() != current {
		return false
	}
	isPredecessor := func(m member) bool { return m.votes && m.ID != me.ID && m.Address == me.Address }
	return me.Sidecar || me.votes && !l.isNewVoter && !slices.ContainsFunc(l.state.members, isPredecessor)
}

// mayBeReplacing reports whether a voter that is starting must wait as a new one. It may have got its vote before
// a restart. It is then the latest to have joined, and while the member that it replaces counts, the voters are even in number.
func mayBeReplacing(s *state, id uint64) bool {
	me := s.find(id)
	if me == nil || !me.votes {
		return true
	}
	isLater := func(m member) bool { return m.votes && m.joined > me.joined }
	return len(s.configuration().GetVoters())%2 == 0 && !slices.ContainsFunc(s.members, isLater)
}

// awaitSpareVoter ends a new voter's wait.
func (g *Group) awaitSpareVoter(ctx context.Context) error {
	for g.life.sleep(ctx, askEvery) {
		voters := slices.DeleteFunc(g.loop.memberList(), func(m member) bool { return !m.votes })
		votes := slices.ContainsFunc(voters, func(m member) bool { return m.ID == g.me.id })
		if votes && canSpareOne(g.survey(ctx, voters)) {
			g.loop.drive(func() { g.loop.isNewVoter = false })
			break
		}
	}
	return nil
}

// canSpareOne is also true of a group that is too small to spare a voter, but has all of them.
func canSpareOne(voters []MemberStatus) bool {
	var live int
	for _, v := range voters {
		if v.Current {
			live++
		}
	}
	return live == len(voters) || 2*(live-1) > len(voters)
}
