package group

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/group/wire"
)

const (
	helloEvery ticks = 10

	errRemoved = wire.Refusal("this node was removed from its group; to join again, start it with an empty directory")
)

// keepEnrolled tells the group of this node: when it is new, when its profile
// has changed, and when it is cut off, as it may have been dropped or removed.
func (g *Group) keepEnrolled() {
	told := map[string]bool{}
	for attempt := 0; attempt == 0 || g.pause(g.ctx, helloEvery); attempt++ {
		me := g.profile(g.identity)
		var known, inside bool
		g.drive(func() { known, inside = g.knows(me), g.current && g.state.find(g.id) != nil })
		var err error
		switch {
		case !inside:
			err = g.sayHello(me, attempt)
		case !known:
			err = g.enrol(g.ctx, me)
		default:
			clear(told)
		}
		const mostTold = 20
		if refusal, refused := errors.AsType[wire.Refusal](err); refused {
			g.fail(refusal)
		} else if err != nil && g.cutOff.Load() && g.ctx.Err() == nil && !told[err.Error()] && len(told) < mostTold {
			told[err.Error()] = true
			g.Logger.Warn("cannot report to the group", "error", err)
		}
	}
}

func (g *Group) knows(p profile) bool {
	m := g.state.find(p.ID)
	return m != nil && m.profile == p
}

// sayHello tries another address at each attempt, of those given and the voters'.
func (g *Group) sayHello(me profile, attempt int) error {
	addresses := slices.Clone(g.Join)
	for _, m := range g.members() {
		if m.votes && m.ID != g.id {
			addresses = append(addresses, m.Address)
		}
	}
	if addresses = g.others(addresses); len(addresses) == 0 {
		return nil
	}
	address := addresses[attempt%len(addresses)]
	ctx, cancel := context.WithTimeout(g.ctx, g.duration(writePatience))
	defer cancel()
	route := g.routeTo(0)
	route.Expected = g.isMembers(address)
	if err := g.client.Call(ctx, address, helloPath, route, me, new(any)); err != nil {
		return fmt.Errorf("%s: %w", address, err)
	}
	return nil
}

func (g *Group) answerHello(ctx context.Context, route wire.Route, body io.Reader) (any, error) {
	var p profile
	if err := json.NewDecoder(body).Decode(&p); err != nil {
		return nil, err
	}
	var known, isNew bool
	g.drive(func() {
		known, isNew = g.knows(p), g.state.find(p.ID) == nil
		g.hear(route) // if its address has changed, there may be no majority until this node uses the new one
	})
	if g.Confirm() != nil {
		return nil, errors.New("it is cut off or catching up too")
	}
	if known {
		return nil, nil
	}
	if used := g.Keyspace.UsedMemory(); isNew && used > p.MaxMemory {
		return nil, wire.Refusal(fmt.Sprintf("the group's filters take %s, which is more than this node's --maxmemory", humanize.IBytes(uint64(used))))
	}
	if err := g.client.Call(ctx, p.Address, statusPath, g.routeTo(p.ID), nil, new(report)); err != nil {
		return nil, fmt.Errorf("it cannot reach this node at %s, so --group-advertise may be needed: %w", p.Address, err)
	}
	return nil, g.enrol(ctx, p)
}

func (g *Group) enrol(ctx context.Context, p profile) error {
	g.enrolling.Lock()
	defer g.enrolling.Unlock()
	var refusal error
	err := g.change(ctx, change{enrol, p}, func() bool {
		if slices.Contains(g.state.removed, p.ID) {
			refusal = errRemoved
		} else if g.state.find(p.ID) == nil && len(g.state.members) >= maxMembers {
			refusal = wire.Refusal(fmt.Sprintf("the group has %d members, which is the limit", maxMembers))
		}
		return refusal != nil || g.knows(p)
	})
	return errors.Join(err, refusal)
}
