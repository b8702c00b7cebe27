package group

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/internal/codec"
)

// A change to the membership can be proposed any number of times, as applying it again does nothing.
type change struct {
	action action
	profile
	// level is the group's new one, or that of the node to add. The first release's is left out.
	level groupLevel
	lease time.Duration // for setLease
}

// The numbers of actions are stored.
type action uint8

const (
	addMember     action = iota // adds a node that does not vote yet, or updates its profile
	promoteMember               // gives it a vote
	dropMember                  // forgets it until it comes back
	removeMember                // forgets it for good
	raiseLevel                  // raises the group's level; the first release does not know it
	setLease                    // sets the longest that a read lease may be; the first release does not know it
)

// outcome words a change of Raft's configuration for the log.
func (a action) outcome() string {
	return [...]string{
		addMember: "a node joined", promoteMember: "a member now votes",
		dropMember: "a silent member was dropped", removeMember: "a member was removed",
	}[a]
}

func (ch *change) code(c *codec.Codec) {
	codec.Int(c, &ch.action)
	if ch.action > setLease {
		c.FailUnknown("change of membership", uint64(ch.action))
	}
	ch.profile.code(c)
	ch.level.code(c)
	if ch.action == setLease {
		codec.Int(c, &ch.lease)
	}
}

func isChange(entry *raftpb.Entry) bool { return entry.GetType() == raftpb.EntryConfChange }

// entry wraps the change in one of Raft's, whose type means nothing. [state.apply] says what Raft makes of it.
func (ch *change) entry() *raftpb.Entry {
	envelope := &raftpb.ConfChange{Type: raftpb.ConfChangeUpdateNode.Enum(), Context: codec.Append(nil, ch.code)}
	data, _ := proto.Marshal(envelope) // it has no field that can fail
	return &raftpb.Entry{Type: raftpb.EntryConfChange.Enum(), Data: data}
}

func decodeChange(entry *raftpb.Entry) (ch change, _ error) {
	var envelope raftpb.ConfChange
	if err := proto.Unmarshal(entry.GetData(), &envelope); err != nil {
		return ch, err
	}
	err := codec.Decode(envelope.GetContext(), ch.code)
	return ch, err
}

// apply makes a change, and returns what Raft must be told of it, which may be nothing.
func (s *state) apply(ch change) *raftpb.ConfChangeType {
	m := s.find(ch.ID)
	switch ch.action {
	case addMember:
		if m != nil {
			m.profile = ch.profile
		} else if !s.isRemoved(ch.ID) && len(s.members) < maxMembers && ch.level.number() >= s.level.number() {
			s.members = append(s.members, member{profile: ch.profile, joined: s.index + 1})
			return raftpb.ConfChangeAddLearnerNode.Enum()
		}
	case promoteMember:
		if m != nil && !m.votes && !m.Sidecar {
			m.votes = true
			return raftpb.ConfChangeAddNode.Enum()
		}
	case dropMember, removeMember:
		if m != nil && m.votes && len(s.configuration().GetVoters()) == 1 {
			return nil
		}
		if ch.action == removeMember && !s.isRemoved(ch.ID) {
			s.removed = append(s.removed[max(0, len(s.removed)+1-maxRemoved):], ch.ID)
		}
		if m != nil {
			s.members = slices.DeleteFunc(s.members, func(m member) bool { return m.ID == ch.ID })
			return raftpb.ConfChangeRemoveNode.Enum()
		}
	case raiseLevel:
		if ch.level.number() > s.level.number() {
			s.level = ch.level
		}
	case setLease:
		s.lease = ch.lease
	}
	return nil
}
