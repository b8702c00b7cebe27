package group

import (
	"math/rand/v2"
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/wire"
	"github.com/weir/weir/internal/codec"
)

// identity is who a directory belongs to.
type identity struct {
	group, id uint64
	sidecar   bool
	// incarnation grows with each start, so that requests of different runs cannot be confused.
	incarnation uint64
}

// newID avoids 0 and the highest numbers, which Raft keeps for itself.
func newID() uint64 { return 1 + rand.Uint64N(1<<63) }

// selfRecord is what a node stores of itself, with Raft's hard state. It is never sent to another member.
type selfRecord struct {
	identity
	term, vote, commit uint64
}

func (s *selfRecord) code(c *codec.Codec) {
	c.Word(&s.group)
	c.Word(&s.id)
	c.Flags(&s.sidecar, new(bool)) // only the first release has a use for the second
	codec.Int(c, &s.incarnation)
	codec.Int(c, &s.term)
	c.Word(&s.vote)
	codec.Int(c, &s.commit)
}

// localNode describes this node. Its identity is set while it is starting,
// apart from the group of a node that waits for one, and then nothing changes.
type localNode struct {
	identity
	address   string
	build     build
	maxMemory func() int64
}

func (n *localNode) name() string { return filter.MemberName(n.id) }

func (n *localNode) profile() profile {
	return profile{ID: n.id, Address: n.address, Sidecar: n.sidecar, MaxMemory: n.maxMemory()}
}

// routeTo addresses a request to a member, or with 0 to any member of this node's group.
func (n *localNode) routeTo(id uint64) wire.Route {
	route := n.routeToAnyGroup()
	route.Group, route.From, route.To, route.Address, route.Expected = n.group, n.id, id, n.address, id != 0
	return route
}

// routeToAnyGroup addresses a request to whoever answers.
func (n *localNode) routeToAnyGroup() wire.Route {
	return wire.Route{Version: n.build.version, Level: uint32(n.build.level)}
}

// others returns the addresses without this node's own.
func (n *localNode) others(addresses []string) []string {
	return slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return address == n.address })
}
