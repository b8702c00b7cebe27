package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/redis/go-redis/v9"
)

const (
	// settledAtOnce is how many stale keys are dealt with before the backlog gets its turn.
	settledAtOnce = 256
	// maxRaces is how often a step is tried that a write can upset.
	maxRaces = 10
)

var (
	// errShared stops a copy or a removal, because the target's key has been written to there.
	errShared = errors.New("the filter is shared")
	// errMerge is the outcome of a shared key whose edits can be repeated in place of a copy.
	errMerge = errors.New("the filter is to be merged")
)

// A settling makes one stale key on the target what it is on the source. Many run
// at once, so each changes only itself and its key, and conclude does the rest.
type settling struct {
	*follower
	*followed
	snapshot     snapshot
	blurredUntil int64
	outcome      error
}

func (f *follower) settleSome(ctx context.Context) error {
	var round []*settling
	for _, k := range f.stale[:min(len(f.stale), settledAtOnce)] {
		round = append(round, &settling{follower: f, followed: k})
	}
	err := inParallel(ctx, round, func(ctx context.Context, s *settling) error {
		s.outcome = s.run(ctx)
		if s.outcome != nil && !concernsOneFilter(s.outcome) && !isSourceUnreachable(s.outcome) {
			return s.outcome
		}
		return nil
	})
	if err != nil {
		return err
	}
	var postponed []*followed
	for _, s := range round {
		if isSourceUnreachable(s.outcome) {
			postponed = append(postponed, s.followed)
		} else {
			f.conclude(s)
		}
	}
	f.stale = f.stale[len(round)-len(postponed):]
	copy(f.stale, postponed)
	if len(postponed) > 0 {
		return sleep(ctx, probeInterval)
	}
	return nil
}

func (f *follower) conclude(s *settling) {
	k := s.followed
	edits := k.edits
	k.stale, k.edits = false, nil
	switch {
	case errors.Is(s.outcome, errMerge):
		// The source's filter began without an expiry, and its edits give it any that it has.
		k.edits, f.edited = append([]edit{{verb: "PERSIST"}}, edits...), append(f.edited, k)
		return
	case s.outcome == nil:
		k.cut, f.blurredUntil = s.snapshot.offset, max(f.blurredUntil, s.blurredUntil)
		f.writes.Add(1)
	case isFailure(s.outcome):
		k.cut = abandoned
	default:
		delete(f.keys, k.key)
		if !k.mergeable || errors.Is(s.outcome, ErrGone) {
			f.absent[k.key] = s.snapshot.offset
		}
		if k.left == missing {
			return // it was never copied, and may never have been a filter
		}
	}
	f.report(Filter{Key: k.key}, s.outcome)
}

func (s *settling) run(ctx context.Context) error {
	err := errRaced
	for attempt := 0; attempt < maxRaces && isRace(err); attempt++ {
		err = s.attempt(ctx, attempt == 0)
	}
	switch {
	case isRace(err):
		return ErrChanged
	case !errors.Is(err, errShared):
		return err
	case s.mergeable && len(s.edits) > 0:
		return errMerge
	case s.mergeable, s.snapshot.family == "":
		return ErrKept
	case !s.hasCaughtUp.Load():
		return ErrExists
	}
	return ErrConflict
}

func (s *settling) attempt(ctx context.Context, isFirst bool) (err error) {
	if s.snapshot, err = s.node.look(ctx, s.key); err != nil {
		return sourceError{err}
	}
	switch s.snapshot.family {
	case valkeyFamily:
		return ErrValkey
	case "":
		return cmp.Or(s.remove(ctx), ErrGone)
	}
	// This spares a dump that could not be installed.
	if err := s.unlessShared(ctx, func(*redis.Tx) error { return nil }); err != nil {
		return err
	}
	u := s.newUpload(s.snapshot.Filter, s.Sent)
	err = s.load(ctx, u, isFirst)
	if err == nil {
		err = s.unlessShared(ctx, func(tx *redis.Tx) error { return s.install(ctx, tx, u) })
	}
	if err != nil {
		u.discard(ctx)
	}
	return err
}

// isRace reports whether a step may have failed only because a key changed meanwhile.
func isRace(err error) bool {
	// These are the source's refusals to dump what is gone, and the target's of a chunk of another filter.
	refusals := []string{"not found", "WRONGTYPE", "invalid offset", "invalid chunk"}
	return errors.Is(err, errRaced) || errors.Is(err, redis.TxFailedErr) ||
		slices.ContainsFunc(refusals, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}

// load reads a Bloom filter at once too if it is small, because its count of items is then exact.
func (s *settling) load(ctx context.Context, u *upload, isFirst bool) error {
	f, limit := s.snapshot.Filter, int64(math.MaxInt64)
	if f.family == bloomFamily {
		limit = chunkSize
	}
	iterators, err := f.survey(ctx, limit)
	if err != nil {
		return sourceError{err}
	}
	size := iterators[len(iterators)-1]
	if f.family == bloomFamily && (size > limit || !isFirst) {
		return s.loadBesideAdds(ctx, u)
	}
	if size > chunkSize {
		s.dumping.Lock()
		defer s.dumping.Unlock()
		if err := s.snapshot.checkRoom(size); err != nil {
			return err
		}
	}
	taken, dump, err := f.dumpAtOnce(ctx, iterators)
	if err != nil {
		return sourceError{err}
	}
	s.snapshot = taken
	return u.load(ctx, dump)
}

func (s *settling) loadBesideAdds(ctx context.Context, u *upload) error {
	taken, dump, err := s.snapshot.dumpBesideAdds(ctx)
	if err != nil {
		return sourceError{err}
	}
	s.snapshot = taken
	if err := u.load(ctx, dump); err != nil {
		return err
	}
	after, err := s.node.look(ctx, s.key)
	if err != nil {
		return sourceError{err}
	}
	s.blurredUntil = after.offset
	return nil
}

func (s *settling) install(ctx context.Context, tx *redis.Tx, u *upload) error {
	reads := s.tallyCommands(ctx)
	millisLeft := cmp.Or(s.snapshot.millisLeft, 1) // 0 would delete the copy before it has its name
	if err := u.install(ctx, tx.TxPipeline(), millisLeft, true, reads...); err != nil {
		return err
	}
	s.left, s.shared, s.extra = tallyOfCommands(reads), false, nil
	return nil
}

func (s *settling) remove(ctx context.Context) error {
	if s.left == missing {
		return nil // whatever the target has at that key is its own
	}
	return s.unlessShared(ctx, func(tx *redis.Tx) error {
		pipe := tx.TxPipeline()
		pipe.Del(ctx, s.key)
		if _, err := pipe.Exec(ctx); err != nil {
			return fmt.Errorf("the target: %w", err)
		}
		return nil
	})
}

// unlessShared lets write replace the target's key, in a transaction that fails if anyone else writes to it first.
func (s *settling) unlessShared(ctx context.Context, write func(*redis.Tx) error) error {
	return s.target.Watch(ctx, func(tx *redis.Tx) error {
		reads, pipe := s.tallyCommands(ctx), tx.Pipeline()
		for _, read := range reads {
			_ = pipe.Process(ctx, read) // it only queues
		}
		_, _ = pipe.Exec(ctx) // one of the reads is always refused
		if err := reads[0].Err(); err != nil {
			return fmt.Errorf("the target: %w", err)
		}
		s.see(tallyOfCommands(reads))
		if s.shared && (!s.Replace || s.hasCaughtUp.Load()) {
			return errShared
		}
		return write(tx)
	}, s.key)
}

func (s *settling) tallyCommands(ctx context.Context) (reads []*redis.Cmd) {
	for _, args := range tallyReads(s.key) {
		reads = append(reads, redis.NewCmd(ctx, args...))
	}
	return reads
}

func tallyOfCommands(reads []*redis.Cmd) tally {
	var replies []any
	for _, read := range reads {
		replies = append(replies, cmp.Or[any](read.Val(), read.Err()))
	}
	return tallyOf(replies)
}
