package group

import "github.com/weir/weir/internal/codec"

// defaultBatchSize keeps each of Raft's entries quick to copy, send and store. A larger write goes in parts.
const defaultBatchSize = 4 << 20

// A proposal is the data of an entry in Raft's log.
type proposal struct {
	member, joined uint64
	serial         serial
	// The leader sets the time, so that no other node's clock can expire a filter,
	// and takes out the entries if they are not essential and its disk is nearly full.
	time               int64
	essential, refused bool
	entries            [][]byte // of package filter
	// With parts before it or more to come, it holds only a part of one entry.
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
