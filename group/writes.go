package group

import (
	"errors"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/wire"
	"github.com/weir/weir/internal/codec"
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

	maxBatchSize = 4 << 20
)

var errTooLarge = errors.New("the write is too large for a group's log")

// A proposal is the data of an entry in Raft's log.
type proposal struct {
	member, joined uint64
	serial         serial
	// The leader sets the time, so that no other node's clock can expire a filter,
	// and takes out the entries if they are not essential and its disk is nearly full.
	time               int64
	essential, refused bool
	entries            [][]byte // of package filter
}

func (p *proposal) code(c *codec.Codec) {
	c.Word(&p.member)
	codec.Int(c, &p.joined)
	p.serial.code(c)
	codec.Int(c, &p.time)
	c.Flags(&p.essential, &p.refused)
	c.Items(&p.entries)
}

func (p *proposal) encode() []byte {
	size := 64
	for _, entry := range p.entries {
		size += 5 + len(entry)
	}
	return codec.Append(make([]byte, 0, size), p.code)
}

type write struct {
	entry     *filter.Entry
	observe   func(*filter.Tx)
	encoded   []byte
	essential bool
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
	if len(w.encoded) > wire.MaxMessageSize/2+maxBatchSize {
		return errTooLarge
	}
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
	if g.flying != nil || len(g.waiting) == 0 || g.cutOff.Load() {
		return
	}
	me := g.state.find(g.id)
	if me == nil {
		return
	}
	g.batches++
	b := &batch{proposal: proposal{member: g.id, joined: me.joined, serial: serial{g.boot, g.batches}, essential: g.waiting[0].essential}, began: g.now}
	size := 0
	g.waiting = slices.DeleteFunc(g.waiting, func(w *write) bool {
		taken := size < maxBatchSize && w.essential == b.essential // or a full disk would refuse a DEL with the adds beside it
		if taken {
			b.writes, b.entries, size = append(b.writes, w), append(b.entries, w.encoded), size+len(w.encoded)
		}
		return taken
	})
	b.data, g.flying = b.encode(), b
	g.propose()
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

// land returns the batch in flight if that is the proposal which is about to apply.
func (g *Group) land(p *proposal) *batch {
	b := g.flying
	if b == nil || p.member != g.id || p.serial != b.serial {
		return nil
	}
	g.flying = nil
	g.proposeNext()
	return b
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
	case g.now-b.sent >= resendEvery*ticks(1+len(b.data)/maxBatchSize):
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
	case b.left:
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
