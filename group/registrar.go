package group

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/wire"
)

const (
	helloEvery ticks = 10
	// maxWarnings limits how many different failures to say hello are logged in one outage.
	maxWarnings = 20

	errRemoved = wire.Refusal("this node was removed from its group; to join again, start it with an empty directory")
)

// The registrar keeps this node in the group's list of members, and adds the
// nodes that ask. A node that is outside the group cannot propose anything, so
// it says hello to a member, which proposes the change for it.
type registrar struct {
	me         *localNode
	life       *lifecycle
	loop       *loop
	client     wire.Client
	logger     *slog.Logger
	join       []string
	usedMemory func() int64

	adding sync.Mutex // Raft takes one change at a time
}

// run tells the group of this node: when it is new, when its profile has changed, and
// when it is cut off, as it may have been dropped or removed. It fails if the group refuses it.
func (r *registrar) run(ctx context.Context) error {
	warned := map[string]bool{}
	for attempt := 0; attempt == 0 || r.life.sleep(ctx, helloEvery); attempt++ {
		me := r.me.profile()
		isMember, upToDate := r.lookUp(me)
		var err error
		switch {
		case !isMember || r.life.phase() != current:
			err = r.sayHello(ctx, me, attempt)
		case !upToDate:
			err = r.addMember(ctx, me, r.me.build)
		default:
			clear(warned)
		}
		if refusal, refused := errors.AsType[wire.Refusal](err); refused {
			return refusal
		}
		if err != nil && r.life.phase() == cutOff && !warned[err.Error()] && len(warned) < maxWarnings {
			warned[err.Error()] = true
			r.logger.Warn("cannot report to the group", "error", err)
		}
	}
	return nil
}

// lookUp reports whether the state has that node, and with that very profile.
func (r *registrar) lookUp(p profile) (isMember, upToDate bool) {
	r.loop.drive(func() { isMember, upToDate = r.loop.state.find(p.ID) != nil, r.loop.state.has(p) })
	return isMember, upToDate
}

// sayHello tries another address at each attempt, of those given and the voters'.
func (r *registrar) sayHello(ctx context.Context, me profile, attempt int) error {
	addresses, members := slices.Clone(r.join), r.loop.memberList()
	for _, m := range members {
		if m.votes && m.ID != me.ID {
			addresses = append(addresses, m.Address)
		}
	}
	addresses = r.me.others(addresses)
	if len(addresses) == 0 {
		return nil
	}
	address := addresses[attempt%len(addresses)]
	ctx, cancel := context.WithTimeout(ctx, r.life.duration(writePatience))
	defer cancel()
	route := r.me.routeTo(0)
	route.Expected = hasAddress(members, address)
	if err := r.client.Call(ctx, address, helloPath, route, me, new(any)); err != nil {
		return fmt.Errorf("%s: %w", address, err)
	}
	return nil
}

func (r *registrar) answerHello(ctx context.Context, route wire.Route, body io.Reader) (any, error) {
	var p profile
	if err := json.NewDecoder(body).Decode(&p); err != nil {
		return nil, err
	}
	// If the caller's address has changed, there may be no majority until this node uses the new one.
	r.loop.drive(func() { r.loop.members.hear(route) })
	if err := r.loop.confirm(nil); err != nil {
		return nil, errors.New("it is cut off or catching up too")
	}
	isMember, upToDate := r.lookUp(p)
	if upToDate {
		return nil, nil
	}
	if used := r.usedMemory(); !isMember && used > p.MaxMemory {
		return nil, wire.Refusal(fmt.Sprintf("the group's filters take %s, which is more than this node's --maxmemory", humanize.IBytes(uint64(used))))
	}
	if err := r.client.Call(ctx, p.Address, statusPath, r.me.routeTo(p.ID), nil, new(report)); err != nil {
		return nil, fmt.Errorf("it cannot reach this node at %s, so --group-advertise may be needed: %w", p.Address, err)
	}
	return nil, r.addMember(ctx, p, buildOf(route))
}

// addMember returns once the state has that profile, or the node is refused.
func (r *registrar) addMember(ctx context.Context, p profile, runs build) error {
	r.adding.Lock()
	defer r.adding.Unlock()
	var refusal error
	err := r.loop.changeUntil(ctx, func() *change {
		state := r.loop.state
		refusal = state.checkNewcomer(p.ID, runs)
		if refusal != nil || state.has(p) {
			return nil
		}
		ch := &change{action: addMember, profile: p}
		if state.level.number() > filter.ReleasedLevel { // until then, a member may be unable to decode a level
			ch.level = groupLevel(runs)
		}
		return ch
	})
	return errors.Join(err, refusal)
}

// checkNewcomer says why [state.apply] would not add a node.
func (s *state) checkNewcomer(id uint64, runs build) error {
	switch {
	case s.isRemoved(id):
		return errRemoved
	case s.find(id) == nil && len(s.members) >= maxMembers:
		return wire.Refusal(fmt.Sprintf("the group has %d members, which is the limit", maxMembers))
	}
	return s.level.check(runs)
}
