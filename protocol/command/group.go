package command

import (
	"context"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/protocol/resp"
)

// Group is the group that a server belongs to.
type Group interface {
	// Confirm returns once the keyspace has every write that was acknowledged before the call.
	Confirm() error
	// ConfirmKeys is Confirm, but need not wait for a write of which needs is false.
	ConfirmKeys(needs func(*filter.Busy) bool) error
	// HoldsLease reports whether that is so already, and LeaseUntil until when. Both may be called under a view.
	HoldsLease() bool
	LeaseUntil() clock.Time
	// CutOff reports whether Confirm would fail at once. It may be called under a view.
	CutOff() bool
	Status() group.MemberStatus
	Members(context.Context) []group.MemberStatus
	Init(context.Context) error
	Remove(ctx context.Context, idOrAddress string) error
}

const errNoGroup = Error("ERR this server is not in a group; see weir serve --group-listen")

func groupCommands() []*Command {
	accepting := func(stale bool) func(*Session, [][]byte) error {
		return func(s *Session, _ [][]byte) error {
			// A cluster's clients send READONLY by themselves, to every node that they take for a replica.
			s.Gate.acceptsStale = stale && s.env.Cluster == nil
			return s.OKUnless(nil)
		}
	}
	return []*Command{{
		Usage: "READONLY", Summary: "Makes the connection accept stale answers, so that its reads never wait for the group. With `--cluster` it does nothing.",
		Flags: WhileLoading, Alone: accepting(true),
	}, {
		Usage: "READWRITE", Summary: "Ends `READONLY`.", Flags: WhileLoading, Alone: accepting(false),
	}, {
		Usage: "WEIR.GROUP subcommand...", Summary: "Manages the group, as `weir group` does.",
		Subcommands: []*Command{
			{Usage: "INIT", Summary: "Founds a new group with this node's filters.", Flags: Privileged, Alone: initGroup},
			{Usage: "STATUS", Summary: "Describes every member.", Alone: groupStatus},
			{Usage: "REMOVE member", Summary: "Takes a member, named by its id or address, out of the group for good.", Flags: Privileged, Alone: removeMember},
		},
	}}
}

func initGroup(s *Session, _ [][]byte) error {
	if s.env.Group == nil {
		return errNoGroup
	}
	s.Connection.Flush()
	return s.OKUnless(s.env.Group.Init(s.env.ctx))
}

func groupStatus(s *Session, _ [][]byte) error {
	if s.env.Group == nil {
		return errNoGroup
	}
	s.Connection.Flush()
	members := s.env.Group.Members(s.env.ctx)
	s.Out.Array(len(members))
	for _, m := range members {
		s.Out.Fields(
			resp.Field{Name: "id", Value: m.ID},
			resp.Field{Name: "address", Value: m.Address},
			resp.Field{Name: "role", Value: m.Role},
			resp.Field{Name: "state", Value: m.State()},
			resp.Field{Name: "applied", Value: m.Applied},
			resp.Field{Name: "lag", Value: m.Lag},
			resp.Field{Name: "maxmemory", Value: m.MaxMemory},
			resp.Field{Name: "version", Value: m.Version},
			resp.Field{Name: "level", Value: int64(m.Level)},
			resp.Field{Name: "group_level", Value: int64(m.GroupLevel)},
			resp.Field{Name: "lease_ms", Value: m.Lease.Milliseconds()},
		)
	}
	return nil
}

func removeMember(s *Session, args [][]byte) error {
	if s.env.Group == nil {
		return errNoGroup
	}
	s.Connection.Flush()
	return s.OKUnless(s.env.Group.Remove(s.env.ctx, string(args[2])))
}
