package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/weir/weir/group/wire"
	"github.com/weir/weir/internal/codec"
)

// joinPatience lets the nodes of a new group start in any order.
const joinPatience ticks = 1200

// enlist makes the directory a member's: the first of a new group, or else an empty one.
func (g *Group) enlist(ctx context.Context) (err error) {
	me := self{identity: identity{id: newID(), sidecar: g.Sidecar}}
	var first state
	switch empty := g.Keyspace.Empty(); {
	case len(g.Join) > 0 && !empty:
		return errors.New("the directory has filters of its own, which joining would replace; " +
			"give an empty --dir, or leave out --join to start a group with them")
	case len(g.Join) > 0:
		me.group, err = g.findGroup(ctx)
	case g.Sidecar:
		return errors.New("a new sidecar needs --join")
	default:
		if me.bornEmpty = empty; empty {
			err = g.checkUnexpected(ctx)
		}
		// The log starts after 0, so that every other node gets the filters as a snapshot.
		me.group, me.term = newID(), 1
		first = state{index: 1, term: 1, members: []member{{profile: g.profile(me.identity), votes: true}}}
	}
	if err != nil {
		return err
	}
	return g.disk.Enlist(codec.Append(nil, me.code), codec.Append(nil, first.code))
}

// newID avoids 0 and the highest numbers, which Raft keeps for itself.
func newID() uint64 { return 1 + rand.Uint64N(1<<63) }

func (g *Group) profile(me identity) profile {
	return profile{ID: me.id, Address: g.Address, Sidecar: me.sidecar, MaxMemory: g.Keyspace.MaxMemory()}
}

func (g *Group) findGroup(ctx context.Context) (id uint64, err error) {
	patience, cancel := context.WithTimeout(ctx, g.duration(joinPatience))
	defer cancel()
	if len(g.others(g.Join)) == 0 {
		return 0, errors.New("--join names this node itself; the first node of a group starts without it")
	}
	for attempt := 0; ; attempt++ {
		var reply report
		address := g.Join[attempt%len(g.Join)]
		if err = g.client.Call(patience, address, statusPath, wire.Route{}, nil, &reply); err == nil {
			return reply.Group, nil
		}
		if attempt < len(g.Join) && address != g.Address && !errors.Is(err, wire.ErrUnauthenticated) {
			g.Logger.Warn("waiting for the member to join through", "address", address, "error", err)
		}
		if errors.Is(err, wire.ErrUnauthenticated) || !g.pause(patience, tendEvery) {
			return 0, cmp.Or(ctx.Err(), fmt.Errorf("cannot join through %s: %w", address, err))
		}
	}
}

// checkFlags refuses those that the directory contradicts.
func (g *Group) checkFlags() error {
	switch {
	case g.sidecar && !g.Sidecar:
		return errors.New("the directory is a sidecar's, so give --sidecar; to make it a voter, join anew with an empty one")
	case g.Sidecar && !g.sidecar:
		return errors.New("the directory is a voter's, so leave out --sidecar; to make it a sidecar, join anew with an empty one")
	case len(g.others(g.Join)) > 0 && g.state.untouched():
		return errors.New("the directory holds a group of its own; " + adviceOnJoining)
	}
	return nil
}

const adviceOnJoining = "to join another, give an empty --dir, and to stay, leave out --join"

// checkJoin stops a member that was told to join another group than its own. A stranger
// at a member's address is not that: it has lost its disk, or has been recovered.
func (g *Group) checkJoin() {
	var foreign string
	for _, address := range g.others(g.Join) {
		var reply report
		if g.isMembers(address) {
			return
		}
		if g.client.Call(g.ctx, address, statusPath, wire.Route{}, nil, &reply) != nil {
			continue
		}
		if reply.Group == g.group {
			return
		}
		foreign = address
	}
	if foreign != "" {
		g.fail(fmt.Errorf("the directory belongs to another group than that of %s; %s", foreign, adviceOnJoining))
	}
}

func (g *Group) isMembers(address string) bool {
	return slices.ContainsFunc(g.members(), func(m member) bool { return m.Address == address })
}

func (g *Group) others(addresses []string) []string {
	return slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return address == g.Address })
}
