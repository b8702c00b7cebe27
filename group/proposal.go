package group

import "github.com/weir/weir/internal/codec"

// defaultBatchSize keeps each of Raft's entries quick to copy, send and store. A larger write goes in parts.
const defaultBatchSize = 4 << 20

// A proposal is the data of an entry in Raft's log.
type proposal struct {
	// joined is the entry that added the member, as it knew when it proposed.
	member, joined uint64
	serial         serial
	// The leader sets the time, so that no other node's clock can expire a filter.
	time int64
	// steady is the leader's too. It is 0 until the group has held a window, which no released build can.
	steady int64
	// If the leader's disk is nearly full, it sets refused and takes the entries out. Essential ones may use its reserve.
	essential, refused bool
	entries            [][]byte // of package filter
	// A write that is too large goes in numbered parts, one to a proposal. All but the last have more set.
	part int
	more bool
}

func (p *proposal) isPart() bool { return p.part > 0 || p.more }

func (p *proposal) code(c *codec.Codec) {
	c.Word(&p.member)
	codec.Int(c, &p.joined)
	p.serial.code(c)
	codec.Int(c, &p.time)
	c.Flags(&p.essential, &p.refused, &p.more)
	codec.Int(c, &p.part)
	c.Items(&p.entries)
	if c.Section("leaders-steady", p.steady != 0) {
		codec.Int(c, &p.steady)
	}
	if p.part < 0 || p.isPart() && !p.refused && len(p.entries) != 1 {
		c.Fail(codec.ErrMalformed)
	}
}

func (p *proposal) encode() []byte {
	size := 128
	for _, entry := range p.entries {
		size += 5 + len(entry)
	}
	return codec.Append(make([]byte, 0, size), p.code)
}
