package group

import (
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/clock"
)

// A node that holds a read lease has every acknowledged write, so it can say "absent" without a message.
//
//	holder (this file)           leader (grantor.go)             writer (acks.go)
//	notes the time, t0
//	asks for a read-index  --->  records a grant at its commit
//	applies that index     <---  index, once a majority agrees
//	holds until t0 + length
//	                             commits a write  ------------>  applies it, and holds back the reply
//	applies it, and says so -->  clears it, once every holder
//	                             has it or has run out  ------>  acknowledges it
//
// Raft is not changed by any of this, which only delays acknowledgements. It rests on two facts:
//
//   - A read-index that is asked for after a write has committed includes that write. So a lease that
//     lacks a write was asked for before anyone applied it, and has run out one length after that.
//   - No lease is longer than the length in the replicated state. That is 0 until every member
//     has a level that waits for holders, and it falls only once all longer leases have run out.
//
// Clocks need not agree on the time, but their rates must be within driftPercent of each other.

// docs/group.md states these.
const (
	// DefaultLease covers a round trip of 100 ms, and is also the longest that a dead holder delays a write.
	DefaultLease = 200 * time.Millisecond
	// MinLease leaves time to renew.
	MinLease = 10 * time.Millisecond
	// MaxLease keeps a dead holder from making clients time out.
	MaxLease = time.Second

	// driftPercent is how much of its lease a holder leaves unused.
	driftPercent = 10
	// idleAfter is how long a node goes on renewing after its last lookup.
	idleAfter ticks = 20
)

// clockRate is how fast a node's clock runs. It is 1 except in tests.
type clockRate float64

// real is how long the node takes to count out d.
func (r clockRate) real(d time.Duration) time.Duration { return time.Duration(float64(d) / float64(r)) }

// lease is the one that this node holds or wants. It runs under the group's lock, apart from currentUntil and isHeld.
type lease struct {
	view
	longest time.Duration // this node's setting
	rate    clockRate
	// renewIn has renewIfDue called after that time.
	renewIn func(time.Duration)

	until  atomic.Int64 // a clock.Time
	clock  clock.Fast
	needed atomic.Bool // a lookup has asked since the last tick

	wantedUntil ticks
	requestedAt clock.Time // 0 before the first request
	// grantEnds is later than the leader's record of the last request, unless that was slow to arrive.
	grantEnds clock.Time
	// keepsUp means that the last round was quick, and that no request has been made since it ended. A node
	// that is slow or far away would delay every write, for leases that were over when they began.
	keepsUp  bool
	returned bool
}

// currentUntil counts as a lookup. It takes no lock.
func (ls *lease) currentUntil() clock.Time {
	if !ls.needed.Load() { // a needless store would take the line from every other reader
		ls.needed.Store(true)
	}
	return clock.Time(ls.until.Load())
}

// isHeld counts as a lookup. It takes no lock.
func (ls *lease) isHeld() bool {
	until := ls.currentUntil()
	return until != 0 && ls.clock.Before(until)
}

func (ls *lease) remaining() time.Duration {
	return max(0, clock.Time(ls.until.Load()).Sub(clock.Now()))
}

func (ls *lease) length() time.Duration { return min(ls.longest, ls.state.lease) }

// renewEvery leaves a round that keeps up the time to end before the lease does.
func (ls *lease) renewEvery() time.Duration { return ls.length() / 3 }

func (ls *lease) tick() {
	if ls.needed.Swap(false) {
		ls.wantedUntil = *ls.now + idleAfter
	}
}

// isDue reports whether the next round would ask for a lease.
func (ls *lease) isDue(now clock.Time) bool {
	wanted := ls.needed.Load() || *ls.now < ls.wantedUntil
	spaced := ls.requestedAt == 0 || now.Sub(ls.requestedAt) >= ls.renewEvery()
	return wanted && spaced && ls.keepsUp && !ls.returned && ls.length() > 0
}

// request returns the length that a round which starts now is to ask for, or 0.
func (ls *lease) request(now clock.Time) time.Duration {
	if !ls.isDue(now) {
		return 0
	}
	ls.requestedAt, ls.grantEnds, ls.keepsUp = now, now.Add(2*ls.length()), false
	return ls.length()
}

// roundEnded is told of each round whose index has applied, and of the length that came with it.
func (ls *lease) roundEnded(askedAt clock.Time, granted time.Duration) {
	took := clock.Now().Sub(askedAt)
	ls.keepsUp = took < ls.length()/2
	if granted > 0 && !ls.returned {
		until := askedAt.Add(ls.rate.real(granted - granted*driftPercent/100))
		ls.until.Store(max(ls.until.Load(), int64(until)))
		ls.renewIn(ls.renewEvery() - took)
	}
}

// mayDelayWrites reports whether the leader may be waiting to hear what this node has applied.
func (ls *lease) mayDelayWrites() bool {
	if ls.grantEnds != 0 && clock.Now() > ls.grantEnds {
		ls.grantEnds = 0
	}
	return ls.grantEnds != 0
}

// end gives up the lease for good.
func (ls *lease) end() {
	ls.returned = true
	ls.until.Store(0)
}
