package group

import (
	"slices"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/codec"
)

const (
	// readPatience outlasts an election. A node that cannot confirm a read in that time is cut off.
	readPatience ticks = 30
	// An idle node confirms a read this often, to know whether it is cut off.
	probeEvery ticks = 10
	// A request to the leader is repeated this often, as it may have been lost.
	askEvery ticks = 4
)

// A readRequest goes to the leader, and comes back with its index. Raft does not look inside.
type readRequest struct {
	serial
	// wanted is the length of a lease, or 0. The leader fills in granted.
	wanted, granted time.Duration
}

func (r *readRequest) code(c *codec.Codec) {
	r.serial.code(c)
	codec.Int(c, &r.wanted)
	codec.Int(c, &r.granted)
}

// A round is one read-index, for all the lookups that arrived before it was asked for.
type round struct {
	began       ticks
	id          serial
	askedAt     clock.Time
	granted     time.Duration // the lease that comes with it
	index, term uint64        // what must be applied, once the leader has answered
	done        chan struct{}
	// late is closed by timer if the applier is slow to get there.
	late  chan struct{}
	timer *time.Timer
	err   error
}

// readRounds tells lookups when this node has every write that was acknowledged
// before they arrived. It runs under the group's lock. A round goes through three steps:
//
//	gathering  lookups join it, while the round before it is asking
//	asking     the leader confirms with a majority that it leads, and names its commit index
//	applying   the node applies the log up to that index
//
// A lookup never joins a round that is asking. That answer may be on its way
// already, while an add is acknowledged on another node.
type readRounds struct {
	view
	lease       *lease
	askLeader   func(readRequest)
	onConfirmed func()
	onTimeout   func()

	gathering, asking *round
	applying          []*round
	count             uint64
	askedAt           ticks
	confirmedAt       ticks // when the last round that succeeded began
}

// join returns the round that a lookup must wait for.
func (rs *readRounds) join() *round {
	if rs.gathering == nil {
		rs.count++
		rs.gathering = &round{began: *rs.now, id: serial{rs.me.incarnation, rs.count}, done: make(chan struct{}), late: make(chan struct{})}
	}
	r := rs.gathering
	rs.askNext()
	return r
}

func (rs *readRounds) askNext() {
	if rs.asking == nil && rs.gathering != nil {
		rs.asking, rs.gathering = rs.gathering, nil
		rs.asking.askedAt = clock.Now()
		rs.ask(rs.lease.request(rs.asking.askedAt))
	}
}

// askAgain repeats the request of the round that is asking, if there is one. It asks
// for no lease, or a node that cannot hear the answers would delay write after write.
func (rs *readRounds) askAgain() {
	if rs.asking != nil {
		rs.ask(0)
	}
}

func (rs *readRounds) ask(lease time.Duration) {
	rs.askedAt = *rs.now
	rs.askLeader(readRequest{serial: rs.asking.id, wanted: lease})
}

// answer takes the leader's commit index. The round waits for an entry of the
// current term too, as a lone voter answers even before it knows what it had
// committed when it crashed. The first entry of its new term comes after all of that.
func (rs *readRounds) answer(encoded []byte, index, currentTerm uint64) {
	var request readRequest
	r := rs.asking
	if r == nil || codec.Decode(encoded, request.code) != nil || request.serial != r.id {
		return
	}
	r.index, r.term, r.granted = index, currentTerm, request.granted
	rs.asking, rs.applying = nil, append(rs.applying, r)
	rs.finishApplied()
	if slices.Contains(rs.applying, r) {
		r.timer = time.AfterFunc(lateAfter, func() { close(r.late) })
	}
	rs.askNext()
}

// finishApplied ends the rounds that the state has reached.
func (rs *readRounds) finishApplied() {
	rs.applying = slices.DeleteFunc(rs.applying, func(r *round) bool {
		if r.index > rs.state.index || r.term > rs.state.term {
			return false
		}
		if r.timer != nil {
			r.timer.Stop()
		}
		rs.confirmedAt = r.began
		rs.lease.roundEnded(r.askedAt, r.granted)
		rs.onConfirmed()
		close(r.done)
		return true
	})
}

// open returns the rounds that have not ended, oldest first.
func (rs *readRounds) open() []*round {
	rounds := slices.Concat(rs.applying, []*round{rs.asking, rs.gathering})
	return slices.DeleteFunc(rounds, func(r *round) bool { return r == nil })
}

func (rs *readRounds) tick(isCurrent, inLongEntry bool) {
	switch rounds := rs.open(); {
	case len(rounds) == 0:
		if !isCurrent || rs.since(rs.confirmedAt) >= probeEvery {
			rs.join()
		}
	case len(rs.applying) > 0 && isCurrent && inLongEntry:
		for _, r := range rounds {
			r.began++ // this tick does not count against it
		}
	case rs.since(rounds[0].began) >= readPatience:
		rs.applying, rs.asking, rs.gathering = nil, nil, nil
		rs.onTimeout()
		for _, r := range rounds {
			r.err = filter.ErrCutOff
			close(r.done)
		}
	case rs.since(rs.askedAt) >= askEvery:
		rs.askAgain()
	}
}
