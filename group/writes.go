package group

import (
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/persist"
)

// A node has one batch of writes in flight, and those that come meanwhile make
// the next. It sends the batch again until it applies. The state remembers each
// member's last serial, so a batch applies once, and never after a later one.
const (
	// writePatience is how long a node may go without confirming a read before its writes fail.
	writePatience ticks = 100
	// batchPatience is for a batch that gets nowhere although reads do.
	batchPatience ticks = 1200
	resendEvery   ticks = 6
)

type write struct {
	entry     *filter.Entry
	observe   func(*filter.Tx)
	encoded   []byte
	essential bool
	landed    int // so many of its parts are in the log
	done      chan error
}

type batch struct {
	proposal
	writes      []*write
	data        []byte
	began, sent ticks
	left        bool // it has reached Raft, so it may apply
}

type writes struct {
	waiting []*write
	flying  *batch
	batches uint64
	stopped bool
}

// Append implements [filter.Appender]. It returns once a majority has the entry on disk, and it has applied here.
func (g *Group) Append(entry *filter.Entry, observe func(*filter.Tx)) error {
	w := &write{entry: entry, observe: observe, encoded: entry.Append(nil), essential: entry.Essential(), done: make(chan error, 1)}
	g.drive(func() {
		if g.waiting = append(g.waiting, w); g.stopped || g.outOfPatience() {
			g.failWrites()
		}
		g.proposeNext()
	})
	return <-w.done
}

func (g *Group) outOfPatience() bool { return g.cutOff.Load() && g.now-g.confirmedAt >= writePatience }

// proposeNext holds writes back while the node is cut off, so that if they fail it is for certain.
func (g *Group) proposeNext() {
	if g.flying != nil || g.cutOff.Load() {
		return
	}
	me := g.state.find(g.id)
	if me == nil || len(g.waiting) == 0 && len(me.parts) == 0 { // an empty batch frees the parts of a write that failed
		return
	}
	g.batches++
	b := &batch{proposal: proposal{member: g.id, joined: me.joined, serial: serial{g.boot, g.batches}}, began: g.now}
	g.waiting = b.fill(g.waiting, g.BatchSize)
	b.data, g.flying = b.encode(), b
	g.propose()
}

// fill takes the first write and those that can go with it, and returns the rest.
func (b *batch) fill(waiting []*write, limit int) []*write {
	if len(waiting) == 0 {
		b.essential = true
		return waiting
	}
	first, size := waiting[0], 0
	if b.essential = first.essential; len(first.encoded) > limit {
		rest := first.encoded[first.landed*limit:]
		part := rest[:min(len(rest), limit)]
		b.writes, b.entries, b.part, b.more = []*write{first}, [][]byte{part}, first.landed, len(rest) > len(part)
		return slices.Delete(waiting, 0, 1)
	}
	return slices.DeleteFunc(waiting, func(w *write) bool {
		taken := size+len(w.encoded) <= limit && w.essential == b.essential // or a full disk would refuse a DEL with the adds beside it
		if taken {
			b.writes, b.entries, size = append(b.writes, w), append(b.entries, w.encoded), size+len(w.encoded)
		}
		return taken
	})
}

func (g *Group) propose() {
	if b := g.flying; b != nil && g.leader != 0 {
		b.sent, b.left = g.now, true
		g.stepProposal(&raftpb.Entry{Data: b.data})
	}
}

// acceptProposal runs on the leader.
func (g *Group) acceptProposal(m *raftpb.Message) {
	var p proposal
	data := m.GetEntries()[0].GetData()
	if codec.Decode(data, p.code) != nil || !p.serial.after(g.term.accepted[p.member]) {
		return
	}
	if g.disk.Admit(len(data), p.essential) != nil {
		p.refused, p.entries = true, nil
	}
	p.time = g.Clock().UnixMilli()
	m.Entries = []*raftpb.Entry{{Data: p.encode()}}
	if g.node.Step(m) == nil && g.leads() {
		g.term.accepted[p.member] = p.serial
	}
}

// land returns the writes that a proposal is about to apply, if it is this node's batch in flight.
func (g *Group) land(p *proposal) (applying []*write) {
	switch b := g.flying; {
	case b == nil || p.member != g.id || p.serial != b.serial:
		return nil
	case p.refused:
		finish(b.writes, persist.ErrDiskFull)
	case p.more:
		b.writes[0].landed++
		g.waiting = slices.Insert(g.waiting, 0, b.writes[0])
	default:
		applying = b.writes
	}
	g.flying = nil
	g.proposeNext()
	return applying
}

func (g *Group) tendWrites() {
	switch b := g.flying; {
	case g.outOfPatience():
		g.failWrites()
	case b == nil:
		g.proposeNext()
	case g.now-b.began >= batchPatience || !g.state.admits(&b.proposal): // a snapshot may hold it, but not its replies
		g.abandonBatch()
		g.proposeNext()
	case g.now-b.sent >= resendEvery*ticks(1+len(b.data)/maxAppendSize):
		g.propose()
	}
}

func (g *Group) failWrites() {
	g.abandonBatch()
	finish(g.waiting, filter.ErrCutOff)
	g.waiting = nil
}

func (g *Group) abandonBatch() {
	switch b := g.flying; {
	case b == nil:
	case b.left && !b.more:
		finish(b.writes, filter.ErrUnconfirmed)
	default:
		finish(b.writes, filter.ErrCutOff)
	}
	g.flying = nil
}

func finish(writes []*write, err error) {
	for _, w := range writes {
		w.done <- err
	}
}
