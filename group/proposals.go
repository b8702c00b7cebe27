package group

import (
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/persist"
)

const (
	// writePatience is how long a node may go without confirming a read before its writes fail.
	writePatience ticks = 100
	// batchPatience is for a batch that gets nowhere although reads do.
	batchPatience ticks = 1200
	resendEvery   ticks = 6
)

// A write is one call of Append.
type write struct {
	entry        *filter.Entry
	observe      func(*filter.Tx)
	encoded      []byte
	essential    bool
	partsApplied int // of a write that is too large for one proposal
	done         chan error
}

func newWrite(entry *filter.Entry, observe func(*filter.Tx)) *write {
	return &write{entry: entry, observe: observe, encoded: entry.Append(nil), essential: entry.Essential(), done: make(chan error, 1)}
}

func failEach(writes []*write, err error) {
	for _, w := range writes {
		w.done <- err
	}
}

// A batch is a proposal of this node, with the writes that wait for it.
type batch struct {
	proposal
	writes        []*write
	data          []byte
	began, sentAt ticks
	mayApply      bool // it has reached Raft at least once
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
	me := ps.state.find(ps.me.id)
	if me == nil || len(ps.waiting) == 0 && len(me.parts) == 0 { // an empty batch frees the parts of a write that failed
		return
	}
	ps.count++
	b := &batch{proposal: proposal{member: me.ID, joined: me.joined, serial: serial{ps.me.incarnation, ps.count}}, began: *ps.now}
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
	b := ps.inFlight
	if b == nil {
		return
	}
	if sent := ps.send(b.data); sent {
		b.sentAt, b.mayApply = *ps.now, true
	}
}

// resolve is told of each proposal that is about to apply. If that is the batch
// in flight, it returns the writes for the applier to apply and answer.
func (ps *proposals) resolve(p *proposal) (applying []*write) {
	switch b := ps.inFlight; {
	case b == nil || p.member != b.member || p.serial != b.serial:
		return nil
	case p.refused:
		failEach(b.writes, persist.ErrDiskFull)
	case p.more:
		b.writes[0].partsApplied++
		ps.waiting = slices.Insert(ps.waiting, 0, b.writes[0])
	default:
		applying = b.writes
	}
	ps.inFlight = nil
	ps.sendNext()
	return applying
}

func (ps *proposals) tick() {
	switch b := ps.inFlight; {
	case ps.policy() == failWrites:
		ps.failAll()
	case b == nil:
		ps.sendNext()
	case ps.since(b.began) >= batchPatience || !ps.state.accepts(&b.proposal): // a snapshot may hold the batch, but not its replies
		ps.abandonBatch()
		ps.sendNext()
	case ps.since(b.sentAt) >= resendEvery*ticks(1+len(b.data)/maxAppendSize):
		ps.resend()
	}
}

func (ps *proposals) failAll() {
	ps.abandonBatch()
	failEach(ps.waiting, filter.ErrCutOff)
	ps.waiting = nil
}

func (ps *proposals) abandonBatch() {
	switch b := ps.inFlight; {
	case b == nil:
	case b.mayApply && !b.more:
		failEach(b.writes, filter.ErrUnconfirmed)
	default:
		failEach(b.writes, filter.ErrCutOff)
	}
	ps.inFlight = nil
}
