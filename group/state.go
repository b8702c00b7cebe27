package group

import (
	"cmp"
	"math"
	"slices"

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
}

// profile is what a node says of itself.
type profile struct {
	ID        uint64
	Address   string
	Sidecar   bool
	MaxMemory int64
}

type member struct {
	profile
	votes  bool
	joined uint64 // the entry that last added it
	last   serial // of its last proposal that applied
	// parts are what has arrived of a write that is too large for one proposal.
	parts [][]byte
}

// take follows admits, and returns the parts of a write if the proposal completes them.
func (m *member) take(p *proposal) (parts [][]byte) {
	if p.isPart() && !p.refused {
		parts = slices.Concat(m.parts[:p.part], p.entries)
	}
	if m.last, m.parts = p.serial, nil; p.more {
		m.parts, parts = parts, nil
	}
	return parts
}

// A serial orders one member's proposals, across its restarts.
type serial struct{ boot, number uint64 }

func (s serial) after(other serial) bool {
	return cmp.Or(cmp.Compare(s.boot, other.boot), cmp.Compare(s.number, other.number)) > 0
}

func (s *serial) code(c *codec.Codec) {
	codec.Int(c, &s.boot)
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
	codec.List(c, &s.members, func(m *member) {
		m.code(c)
		c.Bool(&m.votes)
		codec.Int(c, &m.joined)
		m.last.code(c)
		c.Items(&m.parts)
	})
	codec.List(c, &s.removed, c.Word)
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

// admits reports whether a proposal is to apply: it is a member's, and later than that member's last.
// A node that is dropped loses its last, so nothing that it proposed before then may apply.
func (s *state) admits(p *proposal) bool {
	m := s.find(p.member)
	return m != nil && p.joined == m.joined && p.serial.after(m.last) && p.part <= len(m.parts)
}

// A change to the membership can be proposed any number of times.
type change struct {
	action action
	profile
}

type action uint8

const (
	enrol   action = iota // adds a node that does not vote yet, or updates its profile
	promote               // gives it a vote
	drop                  // forgets it until it comes back
	remove                // forgets it for good
)

func (ch *change) code(c *codec.Codec) {
	if codec.Int(c, &ch.action); ch.action > remove {
		c.Fail(codec.ErrMalformed)
	}
	ch.profile.code(c)
}

// apply returns what Raft must be told of a change, which may be nothing.
func (s *state) apply(ch change) *raftpb.ConfChangeType {
	m := s.find(ch.ID)
	switch {
	case ch.action == enrol && m != nil:
		m.profile = ch.profile
	case ch.action == enrol && !slices.Contains(s.removed, ch.ID) && len(s.members) < maxMembers:
		s.members = append(s.members, member{profile: ch.profile, joined: s.index + 1})
		return raftpb.ConfChangeAddLearnerNode.Enum()
	case ch.action == remove && m == nil && !slices.Contains(s.removed, ch.ID):
		s.ban(ch.ID)
	case m == nil:
	case ch.action == promote && !m.votes && !m.Sidecar:
		m.votes = true
		return raftpb.ConfChangeAddNode.Enum()
	case ch.action >= drop && (!m.votes || len(s.configuration().Voters) > 1):
		s.members = slices.DeleteFunc(s.members, func(m member) bool { return m.ID == ch.ID })
		if ch.action == remove {
			s.ban(ch.ID)
		}
		return raftpb.ConfChangeRemoveNode.Enum()
	}
	return nil
}

func (s *state) ban(id uint64) {
	s.removed = append(s.removed[max(0, len(s.removed)+1-maxRemoved):], id)
}

// untouched is true of a group of one that no member has been removed from.
func (s *state) untouched() bool { return len(s.members) == 1 && len(s.removed) == 0 }
