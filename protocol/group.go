package protocol

import (
	"context"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/resp"
)

// Group is the group that a server belongs to.
type Group interface {
	// Confirm returns once the keyspace has every write that was acknowledged before the call.
	Confirm() error
	// CutOff reports whether Confirm would fail at once. It may be called under a view.
	CutOff() bool
	Status() filter.MemberStatus
	Members(context.Context) []filter.MemberStatus
	Remove(ctx context.Context, idOrAddress string) error
}

const errNoGroup = replyError("ERR this server is not in a group; see weir serve --group-listen")

func groupCommands() []*command {
	accepting := func(stale bool) func(*client, [][]byte) error {
		return func(c *client, _ [][]byte) error {
			c.acceptsStale = stale
			return c.okUnless(nil)
		}
	}
	return []*command{{
		usage: "READONLY", summary: "Makes the connection accept stale answers, so that its reads never wait for the group.",
		flags: whileLoading, alone: accepting(true),
	}, {
		usage: "READWRITE", summary: "Ends `READONLY`.", flags: whileLoading, alone: accepting(false),
	}, {
		usage: "WEIR.GROUP subcommand...", summary: "Manages the group, as `weir group` does.",
		subcommands: []*command{
			{usage: "STATUS", summary: "Describes every member.", alone: groupStatus},
			{usage: "REMOVE member", summary: "Takes a member, named by its id or address, out of the group for good.", flags: privileged, alone: removeMember},
		},
	}}
}

func groupStatus(c *client, _ [][]byte) error {
	if c.server.Group == nil {
		return errNoGroup
	}
	c.flush()
	members := c.server.Group.Members(c.server.ctx)
	c.out.Array(len(members))
	for _, m := range members {
		c.out.Fields(
			resp.Field{Name: "id", Value: m.ID},
			resp.Field{Name: "address", Value: m.Address},
			resp.Field{Name: "role", Value: m.Role},
			resp.Field{Name: "state", Value: m.State()},
			resp.Field{Name: "applied", Value: m.Applied},
			resp.Field{Name: "lag", Value: m.Lag},
			resp.Field{Name: "maxmemory", Value: m.MaxMemory},
		)
	}
	return nil
}

func removeMember(c *client, args [][]byte) error {
	if c.server.Group == nil {
		return errNoGroup
	}
	c.flush()
	return c.okUnless(c.server.Group.Remove(c.server.ctx, string(args[2])))
}

// replication says "master" on every node, as clients send no writes to a replica.
func (r *report) replication() {
	r.add("role", "master")
	r.add("connected_slaves", 0)
	m := r.stats.Member
	if r.add("group_enabled", m != nil); m == nil {
		return
	}
	r.add("group_member_id", m.ID)
	r.add("group_role", m.Role)
	r.add("group_state", m.State())
	r.add("group_leader", m.Leader)
	r.add("group_voters", m.Voters)
	r.add("group_sidecars", m.Sidecars)
	r.add("group_applied_index", m.Applied)
	r.add("group_lag_entries", m.Lag)
	r.add("group_lag_ms", m.Staleness.Milliseconds())
}

// CutOff closes the connections that track keys, as their caches would miss the group's writes.
func (s *Server) CutOff() { s.tracker.interruptAll() }
