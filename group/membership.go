package group

import (
	"log/slog"
	"maps"
	"slices"

	"go.etcd.io/raft/v3/tracker"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/wire"
)

const (
	// A member that has not been heard for this long is silent.
	silentAfter ticks = 40
	// A rebuild is given up when the member that runs it has been silent for this long.
	claimPatience ticks = 600
)

// A peer is what this node has lately heard from another, which may be ahead of the state.
type peer struct {
	address string
	build   build
	heardAt ticks
	warned  bool // the log has said that it cannot be reached
}

// A follower is another member, as a leader's Raft tracks it.
type follower struct {
	id uint64
	tracker.Progress
}

// membership watches the other members, and decides the changes that a leader
// makes by itself. It runs under the group's lock.
type membership struct {
	view
	logger    *slog.Logger
	dropAfter ticks
	peers     map[uint64]peer

	// The rest is a leader's, and starts afresh with each term.
	termBegan      ticks
	commitAtReview uint64          // the commit index at the last review
	lagging        map[uint64]bool // who then lacked what had been committed at the review before
}

func newMembership(v view, logger *slog.Logger, dropAfter ticks) *membership {
	return &membership{view: v, logger: logger, dropAfter: dropAfter, peers: map[uint64]peer{}, lagging: map[uint64]bool{}}
}

func (ms *membership) beginTerm() {
	ms.termBegan, ms.commitAtReview = *ms.now, 0
	clear(ms.lagging)
}

func (ms *membership) hear(route wire.Route) {
	theirs := buildOf(route)
	if theirs != ms.me.build && theirs != ms.peers[route.From].build {
		ms.logger.Warn("a member runs another version", "address", route.Address, "its_version", theirs.String(), "this_version", ms.me.build.String())
	}
	ms.peers[route.From] = peer{address: route.Address, build: theirs, heardAt: *ms.now}
}

// noteUnreachable warns once for each time that a member falls silent.
func (ms *membership) noteUnreachable(id uint64, cause error) {
	p := ms.peers[id]
	if p.warned || ms.state.find(id) == nil || ms.since(p.heardAt) < electionAfter {
		return
	}
	p.warned = true
	ms.peers[id] = p
	ms.logger.Warn("cannot reach a member", "id", filter.MemberName(id), "address", ms.address(id), "error", cause)
}

// silence is how long a leader has gone without hearing from a member. Followers
// do not talk to each other, so the time before its term does not count.
func (ms *membership) silence(id uint64) ticks {
	if id == ms.me.id {
		return 0
	}
	return ms.since(max(ms.peers[id].heardAt, ms.termBegan))
}

// address prefers the one that a member has lately called from, as it may have moved.
func (ms *membership) address(id uint64) string {
	p := ms.peers[id]
	if m := ms.state.find(id); m != nil && (p.address == "" || ms.since(p.heardAt) >= silentAfter) {
		return m.Address
	}
	return p.address
}

// review notes who lags, and returns a change that is due, if any: a node that
// has caught up gets its vote, and one that has gone is dropped.
func (ms *membership) review(followers []follower, commit uint64) (next *change) {
	maps.DeleteFunc(ms.peers, func(id uint64, p peer) bool { return ms.since(p.heardAt) > claimPatience && ms.state.find(id) == nil })
	for _, f := range followers {
		ms.lagging[f.id] = f.Match < ms.commitAtReview
		switch m := ms.state.find(f.id); {
		case m == nil:
		case ms.isGone(m):
			next = &change{action: dropMember, profile: m.profile}
		case !m.votes && !m.Sidecar && ms.silence(f.id) < electionAfter && ms.commitAtReview > 0 && !ms.lagging[f.id]:
			next = &change{action: promoteMember, profile: m.profile}
		}
	}
	ms.commitAtReview = commit
	return next
}

// isGone is true of a voter only once another node has taken its address, as one does that has lost its disk.
func (ms *membership) isGone(m *member) bool {
	silence := ms.silence(m.ID)
	if silence < silentAfter {
		return false
	}
	replaces := func(other member) bool { return other.Address == m.Address && ms.silence(other.ID) < electionAfter }
	return !m.votes && silence >= ms.dropAfter || slices.ContainsFunc(ms.state.members, replaces)
}

// levelRise returns the change that raises the group's level, if every member can follow.
// A member that has not just been heard prevents it, as it may come back as any version.
func (ms *membership) levelRise() *change {
	lowest := ms.me.build
	for _, m := range ms.state.members {
		switch p := ms.peers[m.ID]; {
		case m.ID == ms.me.id:
		case ms.since(p.heardAt) >= electionAfter:
			return nil
		case p.build.level < lowest.level:
			lowest = p.build
		}
	}
	if lowest.level <= ms.state.level.number() {
		return nil
	}
	return &change{action: raiseLevel, level: groupLevel(lowest)}
}

func (ms *membership) hasAbandonedClaims(id uint64) bool {
	return ms.state.find(id) == nil || ms.silence(id) >= claimPatience
}

// successor returns the live voter that is furthest on, or 0.
func (ms *membership) successor(followers []follower) (id uint64) {
	var furthest uint64
	for _, f := range followers {
		if !f.IsLearner && ms.silence(f.id) < electionAfter && f.Match > furthest {
			id, furthest = f.id, f.Match
		}
	}
	return id
}
