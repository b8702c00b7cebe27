package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/weir/weir/group/wire"
)

const (
	// joinPatience lets the nodes of a new group start in any order.
	joinPatience ticks = 1200
	// foundingWait outlasts an election.
	foundingWait = 2*electionAfter + 3*heartbeatEvery

	adviceOnJoining = "to join another, give an empty --dir, and to stay, leave out --join"
)

// bootstrap decides which group a new directory belongs to, and checks that an old one agrees with the flags.
//
// It guards against one trap. A founder that has lost its disk, and starts with
// its usual flags, would found an empty group in which every item is absent.
// Its old group gives it away, by calling its address.
type bootstrap struct {
	me      *localNode
	life    *lifecycle
	client  wire.Client
	logger  *slog.Logger
	join    []string
	sidecar bool
	callers chan wire.Route // members that expect one of their own at this address
}

// foundOrJoin returns the first records of a new member: the founder of a group, or else one that has nothing yet.
func (b *bootstrap) foundOrJoin(ctx context.Context, empty bool) (self selfRecord, first state, err error) {
	self.id, self.sidecar = newID(), b.sidecar
	switch {
	case len(b.join) > 0 && !empty:
		return self, first, errors.New("the directory has filters of its own, which joining would replace; " +
			"give an empty --dir, or leave out --join to start a group with them")
	case len(b.join) > 0:
		self.group, err = b.findGroup(ctx)
		return self, first, err
	case b.sidecar:
		return self, first, errors.New("a new sidecar needs --join")
	case empty:
		err = b.listenForOldGroup(ctx, 0)
	}
	self.group, self.term, self.foundedEmpty = newID(), 1, empty
	founder := member{profile: b.me.profile(), votes: true}
	founder.ID = self.id
	// The log starts after 0, so that every other node gets the filters as a snapshot.
	return self, state{index: 1, term: 1, members: []member{founder}, level: groupLevel(b.me.build)}, err
}

func (b *bootstrap) askGroup(ctx context.Context, address string) (id uint64, _ error) {
	var reply report
	err := b.client.Call(ctx, address, statusPath, b.me.routeToAnyGroup(), nil, &reply)
	return reply.Group, err
}

// findGroup tries the addresses in turn, until one answers or refuses for good.
func (b *bootstrap) findGroup(ctx context.Context) (uint64, error) {
	if len(b.me.others(b.join)) == 0 {
		return 0, errors.New("--join names this node itself; the first node of a group starts without it")
	}
	patience, cancel := context.WithTimeout(ctx, b.life.duration(joinPatience))
	defer cancel()
	for attempt := 0; ; attempt++ {
		address := b.join[attempt%len(b.join)]
		id, err := b.askGroup(patience, address)
		if err == nil {
			return id, nil
		}
		final := errors.Is(err, wire.ErrUnauthenticated) || errors.As(err, new(wire.Refusal))
		if !final && attempt < len(b.join) && address != b.me.address {
			b.logger.Warn("waiting for the member to join through", "address", address, "error", err)
		}
		if final || !b.life.sleep(patience, askEvery) {
			return 0, cmp.Or(ctx.Err(), fmt.Errorf("cannot join through %s: %w", address, err))
		}
	}
}

// checkFlags refuses those that the directory contradicts.
func (b *bootstrap) checkFlags(stored identity, state *state) error {
	switch {
	case stored.sidecar && !b.sidecar:
		return errors.New("the directory is a sidecar's, so give --sidecar; to make it a voter, join anew with an empty one")
	case b.sidecar && !stored.sidecar:
		return errors.New("the directory is a voter's, so leave out --sidecar; to make it a sidecar, join anew with an empty one")
	case len(b.me.others(b.join)) > 0 && state.neverGrew():
		return errors.New("the directory holds a group of its own; " + adviceOnJoining)
	}
	return nil
}

// checkJoin fails if --join names another group than this node's. Another group
// at a member's address does not count: that node has lost its disk, or has been recovered.
func (b *bootstrap) checkJoin(ctx context.Context, members []member) error {
	var foreign string
	for _, address := range b.me.others(b.join) {
		if hasAddress(members, address) {
			return nil
		}
		switch id, err := b.askGroup(ctx, address); {
		case err != nil:
		case id == b.me.group:
			return nil
		default:
			foreign = address
		}
	}
	if foreign == "" {
		return nil
	}
	return fmt.Errorf("the directory belongs to another group than that of %s; %s", foreign, adviceOnJoining)
}

// mayHaveLostDisk is true of a founder that began with nothing, and that nobody has joined since.
func (me identity) mayHaveLostDisk(state *state) bool { return me.foundedEmpty && state.neverGrew() }

// noteCaller is told of each request that comes while the node is starting.
func (b *bootstrap) noteCaller(route wire.Route) {
	if !route.Expected {
		return
	}
	select {
	case b.callers <- route:
	default:
	}
}

// listenForOldGroup waits a while, and fails if a member of another group expects one of its own here.
func (b *bootstrap) listenForOldGroup(ctx context.Context, ownGroup uint64) error {
	waited := time.After(b.life.duration(foundingWait))
	for {
		select {
		case caller := <-b.callers:
			if caller.Group != ownGroup {
				return errLostDisk(caller)
			}
		case <-waited:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func errLostDisk(caller wire.Route) error {
	return fmt.Errorf(`this node started with no data, but the group of %s has a member at its address; to take that one's place, `+
		`give an empty --dir and --join; if the group has no majority left, see "weir group recover --help"`, caller.Address)
}
