package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/group/wire"
)

// admit comes before each request from another node.
func (g *Group) admit(route wire.Route) error {
	if !g.started.Load() {
		if route.Expected {
			select {
			case g.callers <- route:
			default:
			}
		}
		return errors.New("it is still starting")
	}
	var stray, removed bool
	g.drive(func() { stray, removed = g.mayBeStray(), slices.Contains(g.state.removed, route.From) })
	switch {
	case route.Group != 0 && route.Group != g.group:
		if stray && route.Expected {
			g.fail(errExpected(route))
		}
		return errors.New("it is in another group; if that was recovered from this node's, join it with an empty directory")
	case route.To != 0 && route.To != g.id:
		return errors.New("another member has that address")
	case removed:
		return errRemoved
	}
	return nil
}

// A first member that has lost its disk, and starts with its usual flags, would be an empty
// group in which all is absent. Its old group gives it away, by calling its address.

// foundingWait outlasts an election.
const foundingWait = 2*electionAfter + 3*heartbeatEvery

func (g *Group) mayBeStray() bool { return g.bornEmpty && g.state.untouched() }

func (g *Group) checkUnexpected(ctx context.Context) error {
	for waited := time.After(g.duration(foundingWait)); ; {
		select {
		case caller := <-g.callers:
			if caller.Group != g.group {
				return errExpected(caller)
			}
		case <-waited:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func errExpected(caller wire.Route) error {
	return fmt.Errorf(`this node started with no data, but the group of %s has a member at its address; to take that one's place, `+
		`give an empty --dir and --join; if the group has no majority left, see "weir group recover --help"`, caller.Address)
}
