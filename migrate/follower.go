package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/redisinfo"
)

// A follower keeps the target current with one primary.
type follower struct {
	*move
	node *node

	keys map[string]*followed
	// absent has the offsets at which keys were seen to hold no filter, until the stream passes them.
	absent map[string]int64
	edited []*followed
	stale  []*followed
	// offset is how much of the stream has been routed.
	offset int64
	// blurredUntil is the offset up to which a dump that was not read at once may have seen changes.
	blurredUntil int64
	// clockAhead is how far the source's clock is ahead of this one, or a little less.
	clockAhead time.Duration
	// dumping lets only one large dump at a time take up the source's memory.
	dumping sync.Mutex

	currentAsOf atomic.Int64 // a time.Duration, as in move.current
	writes      atomic.Int64 // the changes to filters, other than removals
}

// followed is the state of one key.
type followed struct {
	key string
	// cut is the offset of its snapshot. Changes up to there are in the copy.
	cut int64
	// edits await the target. While the key is stale they are kept only if it is mergeable.
	edits []edit
	// left is what the target's key looked like after the last write from here.
	left   tally
	shared bool
	// extra holds the items that were given an extra copy in a shared cuckoo filter.
	extra map[string]bool

	// A stale key must be copied or removed, because of a change at the offset staleSince.
	stale      bool
	staleSince int64
	// mergeable means that edits has all that happened since the source's key was last empty.
	mergeable bool
}

// abandoned is the cut of a key that could not be copied, and whose changes are ignored.
const abandoned = math.MaxInt64

func newFollower(m *move, n *node) *follower {
	return &follower{move: m, node: n, keys: map[string]*followed{}, absent: map[string]int64{}}
}

// run ends only with an error.
func (f *follower) run(ctx context.Context) error {
	if _, isWeir := f.node.before["weir_version"]; isWeir {
		return errors.New("the source is weir, which has no stream of changes to follow; pause its writers and copy it")
	}
	if f.node.before["role"] != "master" {
		return errors.New("the source is a replica, and a live move must follow the primary")
	}
	feed, err := openFeed(ctx, f.node.client.Options(), f.pattern)
	if err != nil {
		return sourceError{err}
	}
	target := newReplayer(f.target)
	defer target.close()
	err = f.follow(ctx, feed, target)
	if _, isSource := errors.AsType[sourceError](err); isSource {
		// The backlog may be the only record left of some adds.
		return errors.Join(err, f.apply(ctx, target, feed.take()))
	}
	return err
}

// A probe is the length of the source's stream at some time after at. The zero probe is none.
type probe struct {
	at     time.Duration
	offset int64
}

func (f *follower) follow(ctx context.Context, feed *feed, target *replayer) error {
	if _, err := f.measure(ctx); err != nil {
		return sourceError{err}
	}
	// A filter that is missing from a search made after the stream began is created in the stream.
	filters, _, err := f.node.list(ctx, f.pattern)
	if err != nil {
		return sourceError{err}
	}
	for _, filter := range filters {
		f.markStale(f.add(filter.Key), 0, false)
	}
	var goal probe
	for ticks := time.Tick(probeInterval); ; {
		if err := f.apply(ctx, target, feed.take()); err != nil {
			return err
		}
		if err := f.settleSome(ctx); err != nil {
			return err
		}
		if err := f.replay(ctx, target); err != nil { // the edits of merged keys
			return err
		}
		if goal.at != 0 && f.hasApplied(goal.offset) {
			f.currentAsOf.Store(int64(goal.at))
			goal = probe{}
		}
		if len(f.stale) > 0 {
			feed.wake()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-feed.ended:
			return sourceError{err}
		case <-feed.arrived:
		case <-ticks:
			if goal.at == 0 {
				goal, err = f.probe(ctx, target)
			}
			if err != nil {
				return err
			}
		}
	}
}

func (f *follower) apply(ctx context.Context, target *replayer, batches []batch) error {
	for _, b := range batches {
		for _, c := range b.changes {
			f.route(c)
		}
		f.offset = b.offset
		if err := f.replay(ctx, target); err != nil {
			return err
		}
	}
	maps.DeleteFunc(f.absent, func(_ string, offset int64) bool { return offset <= f.offset })
	return nil
}

func (f *follower) hasApplied(offset int64) bool {
	offset = max(offset, f.blurredUntil)
	return f.offset >= offset && !slices.ContainsFunc(f.stale, func(k *followed) bool { return k.staleSince <= offset })
}

// probe also checks on both servers. It returns the zero probe if the source does not answer, which the feed deals with.
func (f *follower) probe(ctx context.Context, target *replayer) (probe, error) {
	if err := target.ping(ctx); err != nil {
		return probe{}, fmt.Errorf("the target: %w", err)
	}
	p := probe{at: time.Since(f.began)}
	var err error
	if f.source.slots != nil {
		err = cmp.Or(f.node.checkUnchanged(ctx), f.source.checkSlots(ctx))
	}
	if err == nil {
		p.offset, err = f.measure(ctx)
	}
	switch {
	case err == nil:
		return p, nil
	case isSourceUnreachable(sourceError{err}):
		return probe{}, nil
	}
	return probe{}, sourceError{err}
}

// measure reads the source's clock, and returns the length of its stream.
func (f *follower) measure(ctx context.Context) (int64, error) {
	info, err := redisinfo.Read(ctx, f.node.client)
	if err != nil {
		return 0, err
	}
	if micros, err := strconv.ParseInt(info["server_time_usec"], 10, 64); err == nil {
		f.clockAhead = time.Until(time.UnixMicro(micros))
	}
	return f.node.offsetIn(info)
}

// relative turns a time of expiry into a time to live, so that a target whose clock is ahead does not drop the filter early.
func (f *follower) relative(e edit) edit {
	if e.verb != "PEXPIREAT" || len(e.args) != 1 {
		return e
	}
	deadline, err := strconv.ParseInt(e.args[0], 10, 64)
	if err != nil {
		return e
	}
	return edit{"PEXPIRE", []string{strconv.FormatInt(deadline-time.Now().Add(f.clockAhead).UnixMilli(), 10)}}
}

func (f *follower) add(key string) *followed {
	k := &followed{key: key}
	f.keys[key] = k
	return k
}

func (f *follower) route(c change) {
	k := f.keys[c.key]
	if k == nil {
		mayCreate := c.effect == itemsEdited || c.effect == reserved || c.effect == replaced
		if !mayCreate || c.offset <= f.absent[c.key] {
			return
		}
		k = f.add(c.key)
		f.markStale(k, c.offset, true)
	}
	if c.effect == itemsEdited || c.effect == expiryEdited || c.effect == reserved {
		f.writes.Add(1)
	}
	switch {
	case c.offset <= k.cut:
	case c.effect == itemsEdited, c.effect == expiryEdited:
		f.queue(k, f.relative(c.edit))
	default:
		f.markStale(k, c.offset, c.effect == removed || c.effect == reserved)
	}
}

func (f *follower) queue(k *followed, e edit) {
	switch {
	case !k.stale && len(k.edits) == 0:
		f.edited = append(f.edited, k)
	case k.stale && !k.mergeable:
		return
	}
	k.edits = append(k.edits, e)
}

func (f *follower) markStale(k *followed, offset int64, mergeable bool) {
	if !k.stale {
		k.stale, k.staleSince, f.stale = true, offset, append(f.stale, k)
	}
	// Before applications use the target, a filter that it has of its own is a mistake, and not one to merge with.
	k.edits, k.mergeable = nil, mergeable && f.hasCaughtUp.Load()
}
