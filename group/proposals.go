package group

import (
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/persist"
)

// docs/group.md states these.
const (
	// clientPatience is how long a client's write may take. It outlasts an election, and ends before
	// a client would time out and send the write again: go-redis does so after 5 s, or 3 s in older versions.
	clientPatience ticks = 50
	// ownPatience is for the server's own writes, such as a rebuild's, which nobody sends again.
	ownPatience ticks = 1200
	// writePatience is how long a node may go without confirming a read before all its writes fail at once.
	writePatience ticks = 100
	resendEvery   ticks = 6
)

// A write is one call of Append.
type write struct {
	entry        *filter.Entry // its caller may reuse this once it is answered
	observe      func(*filter.Tx)
	encoded      []byte
	essential    bool
	partsApplied int   // of a write that is too large for one proposal
	began        ticks // when it arrived, or its last part applied
	withdrawn    bool  // it was answered while its batch was in flight
	done         chan error
}

func newWrite(entry *filter.Entry, observe func(*filter.Tx)) *write {
	return &write{entry: entry, observe: observe, encoded: entry.Append(nil), essential: entry.Essential(), done: make(chan error, 1)}
}

// isOverdue allows a large write more time, as it has further to go.
func (w *write) isOverdue(now ticks) bool {
	if w.entry.Client == nil {
		return now-w.began >= ownPatience
	}
	return now-w.began >= scaleBySize(clientPatience, min(len(w.encoded), defaultBatchSize))
}

// isUnwanted is true once the write's client has given up on it, and may be sending it again.
// A write that was not held up is spared, as a script may close its side right after its last request.
func (w *write) isUnwanted(now ticks) bool {
	return w.entry.Client != nil && now-w.began > heartbeatEvery && w.entry.Client.HungUp()
}

func scaleBySize(wait ticks, size int) ticks { return wait * ticks(1+size/maxAppendSize) }

func failEach(writes []*write, err error) {
	for _, w := range writes {
		w.done <- err
	}
}

// A batch is a proposal of this node, with the writes that wait for it.
//
// A write that fails is withdrawn, and the batch is sent on without it under the
// same serial. Any one of its versions may apply, and its length tells which.
type batch struct {
	proposal
	writes   []*write
	earlier  [][]*write // the writes of each earlier version
	data     []byte
	sentAt   ticks
	mayApply bool // it has reached Raft at least once
}

// failure is what a write that leaves the batch is told.
func (b *batch) failure() error {
	if b.mayApply && !b.more {
		return filter.ErrUnconfirmed
	}
	return filter.ErrCutOff
}

// writesOf returns the write of each entry in a version, or nil for one that has been withdrawn.
func (b *batch) writesOf(version *proposal) []*write {
	i := slices.IndexFunc(b.earlier, func(writes []*write) bool { return len(writes) == len(version.entries) })
	if i < 0 {
		return b.writes
	}
	writes := b.earlier[i]
	for at, w := range writes {
		if w.withdrawn {
			writes[at] = nil
		}
	}
	return writes
}

// writePolicy says what a node's phase means for its writes.
type writePolicy int

const (
	sendWrites writePolicy = iota
	// holdWrites keeps new writes from Raft, so that if they fail, it is certain that they did not apply.
	holdWrites
	failWrites
)

// proposals gets this node's writes into the log, each at most once. It runs under the group's lock.
//
// One batch is in flight, and the writes that come meanwhile make the next. The
// batch is sent again until it applies. The state remembers each member's last
// serial, so a batch applies once, and never after a later one.
type proposals struct {
	view
	batchSize int
	policy    func() writePolicy
	// send returns false if there is no leader to send to.
	send func(data []byte) bool

	waiting  []*write
	inFlight *batch
	count    uint64
}

func (ps *proposals) add(w *write) {
	w.began = *ps.now
	ps.waiting = append(ps.waiting, w)
	if ps.policy() == failWrites {
		ps.failAll()
	}
	ps.sendNext()
}

// sendNext starts a batch, if there is something to send and none is in flight.
func (ps *proposals) sendNext() {
	if ps.inFlight != nil || ps.policy() != sendWrites {
		return
	}
	ps.dropWaiting((*write).isUnwanted)
	me := ps.state.find(ps.me.id)
	if me == nil || len(ps.waiting) == 0 && len(me.parts) == 0 { // an empty batch frees the parts of a write that failed
		return
	}
	ps.count++
	b := &batch{proposal: proposal{member: me.ID, joined: me.joined, serial: serial{ps.me.incarnation, ps.count}}}
	ps.waiting = b.fill(ps.waiting, ps.batchSize)
	b.data = b.encode()
	ps.inFlight = b
	ps.resend()
}

// fill takes the first write and those that can go with it, and returns the rest.
func (b *batch) fill(waiting []*write, limit int) []*write {
	if len(waiting) == 0 {
		b.essential = true
		return waiting
	}
	first, size := waiting[0], 0
	b.essential = first.essential
	if len(first.encoded) > limit {
		rest := first.encoded[first.partsApplied*limit:]
		part := rest[:min(len(rest), limit)]
		b.writes, b.entries = []*write{first}, [][]byte{part}
		b.part, b.more = first.partsApplied, len(rest) > len(part)
		return slices.Delete(waiting, 0, 1)
	}
	return slices.DeleteFunc(waiting, func(w *write) bool {
		// Essential writes go apart from others, or a full disk would refuse a DEL with the adds beside it.
		if size+len(w.encoded) > limit || w.essential != b.essential {
			return false
		}
		b.writes, b.entries = append(b.writes, w), append(b.entries, w.encoded)
		size += len(w.encoded)
		return true
	})
}

// resend sends the batch in flight, if there is one.
func (ps *proposals) resend() {
	ps.withdraw((*write).isUnwanted)
	b := ps.inFlight
	if b == nil {
		return
	}
	if sent := ps.send(b.data); sent {
		b.sentAt, b.mayApply = *ps.now, true
	}
}

// resolve is told of each proposal that is about to apply. If that is the batch
// in flight, it returns the write of each entry for the applier to apply, or nil for one that has failed.
func (ps *proposals) resolve(p *proposal) (applying []*write) {
	switch b := ps.inFlight; {
	case b == nil || p.member != b.member || p.serial != b.serial:
		return nil
	case p.refused:
		failEach(b.writes, persist.ErrDiskFull)
	case p.more:
		b.writes[0].partsApplied++
		b.writes[0].began = *ps.now
		ps.waiting = slices.Insert(ps.waiting, 0, b.writes[0])
	default:
		applying = b.writesOf(p)
	}
	ps.inFlight = nil
	ps.sendNext()
	return applying
}

func (ps *proposals) tick() {
	ps.dropWaiting((*write).isOverdue)
	ps.withdraw((*write).isOverdue)
	switch b := ps.inFlight; {
	case ps.policy() == failWrites:
		ps.failAll()
	case b == nil:
		ps.sendNext()
	case !ps.state.accepts(&b.proposal): // a snapshot may hold the batch, but not its replies
		ps.abandonBatch()
		ps.sendNext()
	case ps.since(b.sentAt) >= scaleBySize(resendEvery, len(b.data)):
		ps.resend()
	}
}

// dropWaiting fails some of the writes that have not been sent. They never apply.
func (ps *proposals) dropWaiting(fails func(*write, ticks) bool) {
	ps.waiting = slices.DeleteFunc(ps.waiting, func(w *write) bool {
		failed := fails(w, *ps.now)
		if failed {
			w.done <- filter.ErrCutOff
		}
		return failed
	})
}

// withdraw fails some writes of the batch in flight. They apply only if a copy that has been sent does.
func (ps *proposals) withdraw(fails func(*write, ticks) bool) {
	b := ps.inFlight
	if b == nil {
		return
	}
	failed := 0
	for _, w := range b.writes {
		w.withdrawn = fails(w, *ps.now)
		if w.withdrawn {
			w.done <- b.failure()
			failed++
		}
	}
	switch failed {
	case 0:
	case len(b.writes):
		ps.inFlight = nil
	default:
		b.earlier = append(b.earlier, b.writes)
		b.writes = slices.DeleteFunc(slices.Clone(b.writes), func(w *write) bool { return w.withdrawn })
		b.entries = b.entries[:0]
		for _, w := range b.writes {
			b.entries = append(b.entries, w.encoded)
		}
		b.data = b.encode()
	}
}

func (ps *proposals) failAll() {
	ps.abandonBatch()
	failEach(ps.waiting, filter.ErrCutOff)
	ps.waiting = nil
}

func (ps *proposals) abandonBatch() {
	if b := ps.inFlight; b != nil {
		failEach(b.writes, b.failure())
	}
	ps.inFlight = nil
}
