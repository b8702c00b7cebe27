package group

import (
	"math"
	"time"

	"github.com/weir/weir/internal/clock"
)

// overrunAfter tells a holder that is stuck from one whose last grant happened to end just after a commit.
const overrunAfter = 25 * time.Millisecond

// A grant lets its holder answer, until some time, from a copy that has the log up to index.
type grant struct {
	index uint64
	until clock.Time
}

// A holder is a member with grants that have not run out.
type holder struct {
	incarnation uint64
	applied     uint64     // as it last said
	grants      []grant    // oldest first
	stuckSince  clock.Time // when it began to lack a write and say nothing, or 0
}

// has returns the last entry that is in every copy that the holder may answer from.
func (h *holder) has() uint64 {
	if len(h.grants) == 0 {
		return math.MaxUint64
	}
	return max(h.applied, h.grants[0].index)
}

// A clearance says which entries may be acknowledged. A member acknowledges only what it has
// applied, so it need not wait for its own lease: writes through the only holder wait for nothing.
type clearance struct {
	everyone uint64
	// laggard is the holder that is furthest behind, and forLaggard leaves that one out.
	laggard, forLaggard uint64
}

func (c clearance) of(member uint64) uint64 {
	if member == c.laggard {
		return c.forLaggard
	}
	return c.everyone
}

// grants is a leader's record of the leases of one term. It runs under the group's lock.
//
// A leader that has been deposed may not know it. But it can grant nothing then, as no majority
// confirms its read-index, and every lease from a later leader includes all that it has committed.
type grants struct {
	term uint64
	// inheritedUntil is when the leases from earlier leaders have run out.
	inheritedUntil clock.Time
	holders        map[uint64]*holder
	// onOverrun is told of a holder whose grant ran out while a write was waiting for it.
	onOverrun func(member uint64)

	cleared clearance
	// awaited has each member's last write, until it has been told that this is cleared.
	awaited map[uint64]uint64
	told    map[uint64]uint64
}

func newGrants(term uint64, inheritedUntil clock.Time, onOverrun func(uint64)) *grants {
	return &grants{
		term: term, inheritedUntil: inheritedUntil, onOverrun: onOverrun,
		holders: map[uint64]*holder{}, awaited: map[uint64]uint64{}, told: map[uint64]uint64{},
	}
}

func (gs *grants) add(member, incarnation uint64, g grant) {
	h := gs.holders[member]
	if h == nil {
		h = new(holder)
		gs.holders[member] = h
	}
	h.incarnation, h.grants = max(h.incarnation, incarnation), append(h.grants, g)
}

func (gs *grants) noteApplied(member, index uint64) {
	if h := gs.holders[member]; h != nil {
		h.applied, h.stuckSince = max(h.applied, index), 0
	}
}

// takeBack ignores a message that was delayed until its sender had started again.
func (gs *grants) takeBack(member, incarnation uint64) {
	if h := gs.holders[member]; h != nil && h.incarnation <= incarnation {
		delete(gs.holders, member)
	}
}

// update forgets the grants that have run out, and clears what it can. It stops
// at the commit index, as that is the lowest that a later grant can have.
func (gs *grants) update(now clock.Time, commit uint64) {
	cleared := clearance{everyone: commit, forLaggard: commit}
	for member, h := range gs.holders {
		gs.expire(member, h, now, commit)
		if has := h.has(); has < cleared.everyone {
			cleared = clearance{everyone: has, laggard: member, forLaggard: cleared.everyone}
		} else {
			cleared.forLaggard = min(cleared.forLaggard, has)
		}
	}
	if now >= gs.inheritedUntil {
		gs.cleared = cleared
	}
}

func (gs *grants) expire(member uint64, h *holder, now clock.Time, commit uint64) {
	if h.has() >= commit {
		h.stuckSince = 0
	} else if h.stuckSince == 0 {
		h.stuckSince = now
	}
	for len(h.grants) > 0 && h.grants[0].until <= now {
		h.grants = h.grants[1:]
	}
	if len(h.grants) == 0 {
		delete(gs.holders, member)
		if h.stuckSince != 0 && now.Sub(h.stuckSince) >= overrunAfter {
			gs.onOverrun(member)
		}
	}
}

// tell returns what is cleared for a member, for a message that is about to go there.
func (gs *grants) tell(member uint64) uint64 {
	gs.told[member] = gs.cleared.of(member)
	return gs.told[member]
}

// untold returns the members that wait for a write, and have yet to hear of some progress.
func (gs *grants) untold() (members []uint64) {
	for member, index := range gs.awaited {
		switch told := gs.told[member]; {
		case told >= index:
			delete(gs.awaited, member)
		case told < gs.cleared.of(member):
			members = append(members, member)
		}
	}
	return members
}

// nextLength returns the change that gives the group this leader's setting, if one is due. A leader never
// grants more than its own setting, so the length may fall once the leases of earlier leaders have run out.
func (gs *grants) nextLength(now clock.Time, current, setting time.Duration) *change {
	if setting == current || setting < current && now < gs.inheritedUntil {
		return nil
	}
	return &change{action: setLease, lease: setting}
}
