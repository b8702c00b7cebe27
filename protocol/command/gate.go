package command

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/clock"
)

// This node's copy of a filter may lag: behind an add that another member has
// acknowledged, or behind a row in the database that the filter follows. A
// stale "maybe" does no harm, but a stale "absent" rejects a row. So:
//
//	probe -> all "maybe" -> reply
//	  |
//	"absent" -> ask the gate -> current ------> reply
//	                 |--------> source in doubt: "maybe"
//	                 |--------> cut off: CLUSTERDOWN
//	           not known yet -> let go of the lock, Wait, and probe again
//
// One wait serves a whole batch of commands, as they all arrived before it
// began. Commands that describe a filter ask before they read. Those that cannot
// let go of the lock, in a transaction or a write's entry, wait beforehand.
//
// Only "absent" trusts a member's lease. A holder may lack a write that is not yet acknowledged
// but shows on another member, so a count or a list of keys could go back in time under one.

// GroupGate knows whether a member has every write that its group has acknowledged.
type GroupGate interface {
	// Open reports whether that is certain at this moment, as it is under a lease.
	// It may be called under the keyspace's lock, so it must not block.
	Open() bool
	// CurrentUntil is the time until which it is certain, or 0. See [Env.CurrentUntil].
	CurrentUntil() clock.Time
	// Wait returns once the member has every write that was acknowledged before the call, or fails.
	// If needs is not nil, it may leave out the writes of which that is false.
	Wait(needs func(*filter.Busy) bool) error
}

// SourceGate knows whether a filter has every row of the database that it follows.
type SourceGate interface {
	// Follows reports whether any key follows one. Its answer stands while a view is open.
	Follows() bool
	// Open reports whether that is certain at this moment, as it is for a key that follows
	// nothing. It may be called under the keyspace's lock, so it must not block, or keep name.
	Open(db uint8, name []byte) bool
	// CurrentUntil is the time until which Open is true, or 0. See [Env.CurrentUntil].
	CurrentUntil(filter.Key) clock.Time
	// Wait returns once each key has been given every row that was committed
	// before the call. It returns the keys of which it could not make sure.
	Wait(ctx context.Context, keys []filter.Key) (inDoubt []filter.Key)
	// Doubt says why a key cannot say "absent" at present. It must not block.
	Doubt(filter.Key) Doubt
}

// Doubt is why a filter may lack rows of the table that it follows. It is zero if there is none.
type Doubt struct {
	// Reason is one of a few fixed words, and Detail a sentence.
	Reason, Detail string
}

// CurrentUntil is the gate as a time: until then, this node's copy of a key may say "absent". It is for
// clients that read shared memory, and is called again and again while there are some. A time that it has
// returned cannot be taken back. It may be called under the keyspace's lock, so no gate may block in it.
func (e *Env) CurrentUntil(key filter.Key) clock.Time {
	if !e.servesKey(key) {
		return 0
	}
	until := clock.Forever
	if e.GroupGate != nil {
		until = e.GroupGate.CurrentUntil()
	}
	if e.SourceGate != nil {
		until = min(until, e.SourceGate.CurrentUntil(key))
	}
	return until
}

// memberGate is open while the member holds a lease, and otherwise asks the leader.
type memberGate struct{ group Group }

func (m memberGate) Open() bool { return m.group.HoldsLease() }

func (m memberGate) CurrentUntil() clock.Time { return m.group.LeaseUntil() }

func (m memberGate) Wait(needs func(*filter.Busy) bool) error { return m.group.ConfirmKeys(needs) }

// ErrMustWait means that a command cannot be answered until its session has waited for the gate. No client sees it.
var ErrMustWait = errors.New("the gate has not been waited for")

// errSourceInDoubt turns "absent" into "maybe".
var errSourceInDoubt = errors.New("the filter may lack rows of its source")

// Gate is what a session has learnt about this node's copy since its current batch of commands arrived.
type Gate struct {
	group  GroupGate
	source SourceGate
	// acceptsStale is set by READONLY. It waives the group's gate only.
	acceptsStale bool

	groupAnswer               error // nil, or why the wait failed
	groupWaited, sourceWaited bool
	// leased means that the group's gate has been seen open.
	leased bool
	// unconfirmed means that nobody knows whether the batch's writes applied.
	unconfirmed bool
	// keys are those that the source is to be asked about, and afterwards those that it vouched for.
	keys map[filter.Key]struct{}
}

// exists is false on a lone server that follows nothing, whose copy is always current.
func (g *Gate) exists() bool { return g.group != nil || g.follows() }

func (g *Gate) follows() bool { return g.source != nil && g.source.Follows() }

// Reset ends a batch. What the gate said holds for no command that arrives later.
func (g *Gate) Reset() {
	g.leased = false
	g.groupWaited, g.sourceWaited, g.unconfirmed, g.groupAnswer, g.keys = false, false, false, nil, nil
}

// giveUp follows writes that the group did not confirm. The reads beside them do not wait for it again.
func (g *Gate) giveUp() {
	g.unconfirmed = true
	if !g.acceptsStale {
		g.groupWaited, g.groupAnswer = true, filter.ErrCutOff
	}
}

// Settled reports whether no command of the batch can meet [ErrMustWait].
func (g *Gate) Settled() bool {
	return (g.group == nil || g.acceptsStale || g.groupWaited) && !g.NeedsKeys()
}

// NeedsKeys reports whether the next wait depends on calls to Expect.
func (g *Gate) NeedsKeys() bool { return !g.sourceWaited && g.follows() }

// Expect names a command that the next wait is for. Every command that the batch has yet to run must be named.
func (g *Gate) Expect(cmd *Command, db uint8, args [][]byte) {
	if cmd.Flags&LooksUp != 0 {
		g.expectKey(db, args[1])
	}
}

func (g *Gate) expectKey(db uint8, name []byte) {
	if !g.NeedsKeys() || g.source.Open(db, name) {
		return
	}
	if g.keys == nil {
		g.keys = map[filter.Key]struct{}{}
	}
	if !g.has(db, name) {
		g.keys[filter.Key{DB: db, Name: string(name)}] = struct{}{}
	}
}

func (g *Gate) has(db uint8, name []byte) bool {
	_, found := g.keys[filter.Key{DB: db, Name: string(name)}]
	return found
}

// Wait settles the gate. It must not be called under the keyspace's lock. The
// source comes first, as its rows reach this member through the group's log.
func (g *Gate) Wait(ctx context.Context) { g.WaitForKeys(ctx, nil, false) }

// WaitForKeys is Wait for a batch whose reads are all lookups. They wait only for the group's writes that they need,
// and for none under a lease if every one of them [Command.TrustsLease].
func (g *Gate) WaitForKeys(ctx context.Context, needs func(*filter.Busy) bool, trustsLease bool) {
	g.WaitForSource(ctx)
	if !g.Settled() {
		g.groupWaited = true
		g.leased = trustsLease && g.group.Open()
		if !g.leased && g.group.Wait(needs) != nil {
			g.groupAnswer = filter.ErrCutOff
		}
	}
}

// WaitForSource is the half of Wait that must come before a write's entry is appended.
func (g *Gate) WaitForSource(ctx context.Context) {
	if !g.NeedsKeys() {
		return
	}
	g.sourceWaited, g.leased = true, false
	if len(g.keys) == 0 {
		return
	}
	for _, inDoubt := range g.source.Wait(ctx, slices.Collect(maps.Keys(g.keys))) {
		delete(g.keys, inDoubt)
	}
}

// EnterLog is the other half. The batch's entry is being applied, and so follows every write that was acknowledged before.
// It is too late to wait for a key that has only just begun to follow a table.
func (g *Gate) EnterLog() {
	if !g.sourceWaited {
		g.keys = nil
	}
	g.groupWaited, g.sourceWaited = true, true
}

// AskGroup returns nil if the view has every write that the group had
// acknowledged when the batch arrived, and otherwise [ErrMustWait] or [filter.ErrCutOff].
func (g *Gate) AskGroup(v filter.View) error {
	switch {
	case g.group == nil:
		return nil
	case !g.acceptsStale && !g.groupWaited:
		return ErrMustWait
	case v.Blank(): // the member has dropped its copy for a snapshot, so a missing key means nothing
		return filter.ErrCutOff
	}
	return g.groupAnswer
}

// askLease is AskGroup for an "absent". One look at the lease serves the whole batch.
func (g *Gate) askLease(v filter.View) error {
	if g.group != nil && !g.acceptsStale && !g.groupWaited && !v.Blank() {
		g.leased = g.leased || g.group.Open()
		if g.leased {
			return nil
		}
	}
	return g.AskGroup(v)
}

// ask returns nil if a key may say "absent". Otherwise it returns as AskGroup does, or errSourceInDoubt.
func (g *Gate) ask(v filter.View, db uint8, name []byte) error {
	isCurrent := !g.follows() || g.sourceWaited && g.has(db, name) || g.source.Open(db, name)
	if !isCurrent && !g.sourceWaited {
		return ErrMustWait
	}
	if err := g.askLease(v); err != nil {
		return err
	}
	if !isCurrent {
		return errSourceInDoubt
	}
	return nil
}
