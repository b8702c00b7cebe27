package group

import (
	"context"
	"errors"

	"github.com/weir/weir/internal/codec"
)

// foundingTerm is that of a new group's state. It has no leader.
const foundingTerm = 1

// Init founds a group of one with the node's filters. It fails unless the node is
// waiting, and every node in --join answers that it has no group. See bootstrap.go.
func (g *Group) Init(ctx context.Context) error {
	b := g.bootstrap
	b.deciding.Lock()
	defer b.deciding.Unlock()
	switch {
	case g.life.phase() != waiting:
		return errMember
	case g.me.sidecar:
		return errors.New("a sidecar cannot found a group; ask a voter")
	}
	if err := b.consent.take(g.me.id); err != nil {
		return err
	}
	if err := b.gatherConsent(ctx); err != nil {
		b.consent.release()
		return err
	}
	founder := member{profile: g.me.profile(), votes: true}
	level := groupLevel(g.me.build)
	// The log starts after 0, so that every other node gets the filters as a snapshot.
	err := g.becomeMember(newID(), state{index: 1, term: foundingTerm, members: []member{founder}, level: level, lease: level.allowedLease(g.config.Lease)})
	if err != nil {
		g.fail(err)
		return err
	}
	g.config.Logger.Info("founded a group")
	return nil
}

// Joined is closed once the node is a member, which may be long after Start.
func (g *Group) Joined() <-chan struct{} { return g.joined }

// awaitGroup leaves the node waiting, unless there is a group to join at once.
func (g *Group) awaitGroup(ctx context.Context) error {
	if g.me.sidecar && len(g.me.others(g.config.Join)) == 0 {
		return errors.New("a new sidecar needs --join")
	}
	g.loop.drive(func() { g.life.enter(waiting) })
	if err := g.tryJoining(ctx); err != nil || g.life.phase() != waiting {
		return err
	}
	g.config.Logger.Info(`this node is not in a group; it joins once a node in --join has one, and "weir group init" founds a new one`)
	g.run(func(ctx context.Context) error {
		for g.life.phase() == waiting && g.life.sleep(ctx, helloEvery) {
			if err := g.tryJoining(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	return nil
}

func (g *Group) tryJoining(ctx context.Context) error {
	b := g.bootstrap
	id, err := b.findGroup(ctx)
	if id == 0 {
		return err
	}
	b.deciding.Lock()
	defer b.deciding.Unlock()
	switch {
	case g.life.phase() != waiting:
		return nil
	case !g.config.Keyspace.Empty():
		return errors.New("a node in --join has a group, and the directory has filters of its own, which joining would replace; " +
			"to join, give an empty --dir")
	}
	b.consent.reserve()
	return g.becomeMember(id, state{})
}

// becomeMember stores the first records of a founder, or of a node that has nothing yet, and starts from them.
func (g *Group) becomeMember(group uint64, first state) error {
	g.me.group = group
	self := selfRecord{identity: g.me.identity, term: first.term}
	if err := g.disk.JoinGroup(codec.Append(nil, self.code), codec.Append(nil, first.code)); err != nil {
		return err
	}
	stored, err := loadRecords(g.disk, g.me.build, g.config.LogCache)
	if err != nil {
		return err
	}
	if err := g.startParts(stored); err != nil {
		return err
	}
	g.takePart()
	return nil
}
