package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/wire"
)

// admit comes before each request from another node.
func (g *Group) admit(path string, route wire.Route) error {
	if !g.started.Load() {
		if path == wire.MessagesPath {
			select {
			case g.callers <- route:
			default:
			}
		}
		return filter.ErrCutOff
	}
	var stray, removed bool
	g.drive(func() { stray, removed = g.mayBeStray(), slices.Contains(g.state.removed, route.From) })
	switch {
	case route.Group != 0 && route.Group != g.group:
		if stray && path == wire.MessagesPath {
			g.fail(errExpected(route))
		}
		return errors.New("it is in another group; if this node's was recovered or replaced, start this node with an empty directory")
	case route.To != 0 && route.To != g.id:
		return errors.New("another member has that address")
	case removed:
		return errRemoved
	}
	return nil
}

// A first member that has lost its disk, and starts with its usual flags, would be an empty
// group in which all is absent. Its old group gives it away, by sending messages to its address.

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
	return fmt.Errorf("another group has a member at this address; to take its place, give an empty --dir and --join %s, "+
		"or to start anew, stop that group's nodes", caller.Address)
}
