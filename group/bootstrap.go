package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/weir/weir/group/wire"
)

// An empty group says "absent" for every item, and a node cannot tell its first
// start from a start after the loss of its disk. So no node founds a group by
// itself. One whose directory is not a member's waits for one of two events:
//
//	a node in --join is current in a group  ->  it joins that group
//	an operator runs "weir group init"      ->  it founds one, if every node in --join consents (consent.go)

const adviceOnJoining = "to join another, give an empty --dir, and to stay, leave out --join"

var (
	errWaiting = errors.New("it is not in a group yet")
	errMember  = errors.New("this node is in a group already")
)

// bootstrap decides which group a new directory belongs to, and checks that an old one agrees with --join.
type bootstrap struct {
	me      *localNode
	life    *lifecycle
	client  wire.Client
	logger  *slog.Logger
	join    []string
	consent *consent

	// deciding is held from the choice of a group until the node is its member.
	deciding sync.Mutex
	// warned has the problems that findGroup has logged.
	warned map[string]bool
}

// An answer is what the node at an address says of itself, or why it does not.
type answer struct {
	address string
	report
	err error
}

// ask calls all the addresses at once, apart from this node's own.
func (b *bootstrap) ask(ctx context.Context, addresses []string, route wire.Route, patience ticks) []answer {
	ctx, cancel := context.WithTimeout(ctx, b.life.duration(patience))
	defer cancel()
	addresses = b.me.others(addresses)
	answers := make([]answer, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		a := &answers[i]
		a.address = address
		asking.Go(func() { a.err = b.client.Call(ctx, address, statusPath, route, nil, &a.report) })
	}
	asking.Wait()
	return answers
}

// findGroup returns the group to join, or 0 if there is none yet. It fails if every node in --join refuses this one for good.
//
// Only a member that is current counts. One that is cut off may be all that is left of
// a group that has since been recovered, and a node that chose that group would wait for ever.
func (b *bootstrap) findGroup(ctx context.Context) (uint64, error) {
	var found answer
	var refusals []error
	answers := b.ask(ctx, b.join, b.me.routeToAnyGroup(), writePatience)
	for _, a := range answers {
		switch {
		case a.err != nil:
			err := fmt.Errorf("cannot join through %s: %w", a.address, a.err)
			if errors.Is(err, wire.ErrUnauthenticated) || errors.As(err, new(wire.Refusal)) {
				refusals = append(refusals, err)
			}
			if a.err.Error() != errWaiting.Error() && ctx.Err() == nil { // errors travel as text
				b.warnOnce(err.Error())
			}
		case !a.Current:
			b.warnOnce(fmt.Sprintf("cannot join through %s: it is cut off from its group, or catching up", a.address))
		case found.Group != 0 && found.Group != a.Group:
			b.warnOnce(fmt.Sprintf("%s and %s are in different groups, so this node joins neither", found.address, a.address))
			return 0, nil
		default:
			found = a
		}
	}
	if len(refusals) == len(answers) {
		return 0, errors.Join(refusals...)
	}
	return found.Group, nil
}

func (b *bootstrap) warnOnce(problem string) {
	if !b.warned[problem] && len(b.warned) < maxWarnings {
		b.warned[problem] = true
		b.logger.Warn("waiting to join a group", "problem", problem)
	}
}

// gatherConsent succeeds if every node in --join has no group, and lets this one found it. A node that does
// not answer may hold the group's only copy, so it counts against. It may also just be starting, so it is asked again.
func (b *bootstrap) gatherConsent(ctx context.Context) error {
	route := b.me.routeToAnyGroup()
	route.From, route.Address, route.Founding = b.me.id, b.me.address, true
	patience, cancel := context.WithTimeout(ctx, b.life.duration(silentAfter))
	defer cancel()
	for {
		answers := b.ask(ctx, b.join, route, writePatience)
		if i := slices.IndexFunc(answers, func(a answer) bool { return a.Group != 0 }); i >= 0 {
			return fmt.Errorf("%s is in a group already, which this node joins once that has a majority; "+adviceOnRecovery, answers[i].address)
		}
		i := slices.IndexFunc(answers, func(a answer) bool { return a.err != nil })
		if i < 0 {
			return nil
		}
		if !b.life.sleep(patience, askEvery) {
			return fmt.Errorf("every node in --join must confirm that it has no group, and %s did not: %w", answers[i].address, answers[i].err)
		}
	}
}

// checkRole refuses a --sidecar flag that the directory contradicts.
func checkRole(stored identity, sidecar bool) error {
	switch {
	case stored.sidecar && !sidecar:
		return errors.New("the directory is a sidecar's, so give --sidecar; to make it a voter, join anew with an empty one")
	case sidecar && !stored.sidecar:
		return errors.New("the directory is a voter's, so leave out --sidecar; to make it a sidecar, join anew with an empty one")
	}
	return nil
}

// checkJoin fails if --join names another group than this node's, and none of this one's
// members. Another group at a member's address does not count: that node has been recovered.
func (b *bootstrap) checkJoin(ctx context.Context, members []member) error {
	if slices.ContainsFunc(b.me.others(b.join), func(address string) bool { return hasAddress(members, address) }) {
		return nil
	}
	var foreign string
	for _, a := range b.ask(ctx, b.join, b.me.routeToAnyGroup(), writePatience) {
		switch {
		case a.err != nil || a.ID == b.me.name():
		case a.Group == b.me.group:
			return nil
		default:
			foreign = a.address
		}
	}
	if foreign == "" {
		return nil
	}
	return fmt.Errorf("the directory belongs to another group than that of %s; %s", foreign, adviceOnJoining)
}

// furthestApplied asks the members and the nodes in --join, and returns the furthest position of any that is in this group.
func (b *bootstrap) furthestApplied(ctx context.Context, members []member) (index uint64) {
	addresses := slices.Clone(b.join)
	for _, m := range members {
		if m.ID != b.me.id {
			addresses = append(addresses, m.Address)
		}
	}
	for _, a := range b.ask(ctx, addresses, b.me.routeToAnyGroup(), silentAfter) {
		if a.Group == b.me.group {
			index = max(index, a.Applied)
		}
	}
	return index
}
