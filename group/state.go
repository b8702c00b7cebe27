package group

import (
	"cmp"
	"math"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/internal/codec"
)

// docs/group.md states these.
const (
	maxMembers = 1024
	maxRemoved = 1024
)

// state is what every member derives from the log, beside the keyspace.
type state struct {
	index, term uint64 // of the last entry applied
	members     []member
	removed     []uint64 // may not come back; oldest first
	level       groupLevel
	lease       time.Duration // no read lease is longer
}

// profile is what a node says of itself. It also travels as JSON, so its fields keep their names.
type profile struct {
	ID        uint64
	Address   string
	Sidecar   bool
	MaxMemory int64
}

// A member is a node as the state records it.
type member struct {
	profile
	votes  bool
	joined uint64 // the entry that last added it
	last   serial // of its last proposal that applied
	// parts are what has arrived of a write that is too large for one proposal.
	parts [][]byte
}

// record notes a proposal that the state accepts, and returns the parts of a write if it completes them.
func (m *member) record(p *proposal) (parts [][]byte) {
	if p.isPart() && !p.refused {
		parts = slices.Concat(m.parts[:p.part], p.entries)
	}
	m.last, m.parts = p.serial, nil
	if p.more {
		m.parts, parts = parts, nil
	}
	return parts
}

// A serial orders one member's proposals, across its restarts.
type serial struct{ incarnation, number uint64 }

func (s serial) after(other serial) bool {
	return cmp.Or(cmp.Compare(s.incarnation, other.incarnation), cmp.Compare(s.number, other.number)) > 0
}

func (s *serial) code(c *codec.Codec) {
	codec.Int(c, &s.incarnation)
	codec.Int(c, &s.number)
}

func (p *profile) code(c *codec.Codec) {
	c.Word(&p.ID)
	c.String(&p.Address)
	c.Bool(&p.Sidecar)
	codec.Int(c, &p.MaxMemory)
}

func (s *state) code(c *codec.Codec) {
	codec.Int(c, &s.index)
	codec.Int(c, &s.term)
	s.level.code(c) // it comes early, so that a build which cannot decode the rest can say which version can
	codec.List(c, &s.members, func(m *member) {
		m.code(c)
		c.Bool(&m.votes)
		codec.Int(c, &m.joined)
		m.last.code(c)
		c.Items(&m.parts)
	})
	codec.List(c, &s.removed, c.Word)
	if c.Section("lease", s.lease > 0) {
		codec.Int(c, &s.lease)
	}
}

// find returns nil for a node that is not a member.
func (s *state) find(id uint64) *member {
	if i := slices.IndexFunc(s.members, func(m member) bool { return m.ID == id }); i >= 0 {
		return &s.members[i]
	}
	return nil
}

func (s *state) configuration() *raftpb.ConfState {
	config := new(raftpb.ConfState)
	for _, m := range s.members {
		if m.votes {
			config.Voters = append(config.Voters, m.ID)
		} else {
			config.Learners = append(config.Learners, m.ID)
		}
	}
	return config
}

func (s *state) snapshot() *raftpb.Snapshot {
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: new(s.index), Term: new(s.term), ConfState: s.configuration()}}
}

// memoryLimit keeps a write through a large node from filling a small voter.
func (s *state) memoryLimit() int64 {
	limit := int64(math.MaxInt64)
	for _, m := range s.members {
		if m.votes {
			limit = min(limit, m.MaxMemory)
		}
	}
	return limit
}

// accepts reports whether a proposal is to apply: it is a member's, and later than that member's last.
// The state forgets the last serial of a node that is dropped, so nothing that it proposed before it joined again may apply.
func (s *state) accepts(p *proposal) bool {
	m := s.find(p.member)
	return m != nil && p.joined == m.joined && p.serial.after(m.last) && p.part <= len(m.parts)
}

// has reports whether a member has that very profile.
func (s *state) has(p profile) bool {
	m := s.find(p.ID)
	return m != nil && m.profile == p
}

func (s *state) isRemoved(id uint64) bool { return slices.Contains(s.removed, id) }

func (s *state) isOnlyVoter(id uint64) bool {
	return slices.Equal(s.configuration().GetVoters(), []uint64{id})
}

func hasAddress(members []member, address string) bool {
	return slices.ContainsFunc(members, func(m member) bool { return m.Address == address })
}
