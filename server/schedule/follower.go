package schedule

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/command"
	"github.com/weir/weir/server/fence"
	"github.com/weir/weir/source/follow"
)

// docs/following.md states these.
const (
	followerCheckEvery = 100 * time.Millisecond
	longestReconnect   = 10 * time.Second
)

// A follower looks after the filters that follow one database. It reads the stream for those that
// the keyspace gives to this node, and gives each a keeper for as long as the stream lasts.
type follower struct {
	*Scheduler
	filters []Filter
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	state   atomic.Pointer[streamState]
}

// streamState is a stream and its filters, or the reason why there is none.
type streamState struct {
	stream  *follow.Stream
	filters []Filter
	doubt   command.Doubt
}

var starting = &streamState{doubt: command.Doubt{Reason: fence.Loading, Detail: "the change stream is starting, which waits for open transactions"}}

func (s *Scheduler) startFollower(filters []Filter) *follower {
	ctx, cancel := context.WithCancelCause(s.ctx)
	f := &follower{Scheduler: s, filters: filters, cancel: cancel}
	f.state.Store(starting)
	f.running.Go(func() { f.run(ctx) })
	if s.Left != nil {
		f.running.Go(func() { f.standBy(ctx) })
	}
	s.running.Go(f.running.Wait)
	return f
}

func (f *follower) stop(cause error) {
	f.cancel(cause)
	f.running.Wait()
}

// assigned returns the filters that this node is to follow.
func (f *follower) assigned() []Filter {
	following := f.Keyspace.Following().Keys()
	return slices.DeleteFunc(slices.Clone(f.filters), func(declared Filter) bool {
		followed := following[declared.Key]
		return followed.Follower != f.Keyspace.Member() || followed.Source != declared.Source.Digest()
	})
}

var errReassigned = errors.New("another member has taken over the table, or this one has taken over another")

// run follows the assigned filters, and starts afresh whenever they change.
func (f *follower) run(ctx context.Context) {
	for ctx.Err() == nil {
		following, filters := f.Keyspace.Following(), f.assigned()
		turn, end := context.WithCancelCause(ctx)
		var streaming sync.WaitGroup
		if len(filters) > 0 {
			streaming.Go(func() { f.keepStreaming(turn, filters) })
		}
		for sleep(ctx, followerCheckEvery) {
			if now := f.Keyspace.Following(); now != following {
				following = now
				if !slices.EqualFunc(f.assigned(), filters, func(a, b Filter) bool { return a.Key == b.Key }) {
					break
				}
			}
		}
		end(errReassigned)
		streaming.Wait()
		f.state.Store(starting)
	}
}

// keepStreaming opens one stream after another.
func (f *follower) keepStreaming(ctx context.Context, filters []Filter) {
	reconnects, reloads := pacer{longest: longestReconnect}, pacer{longest: longestReload}
	for logged := ""; ; {
		f.invalidate(filters...)
		stream, err := follow.Open(ctx, followSpec(filters), sink{f.Server, filters})
		pause := &reconnects
		if err == nil {
			err, pause, logged = f.serve(stream, filters), &reloads, ""
			reconnects.reset()
		}
		if ctx.Err() != nil {
			return
		}
		f.state.Store(&streamState{doubt: doubtOf(err)})
		if err.Error() != logged {
			logged = err.Error()
			f.Logger.Error(`cannot follow the database, so its filters answer "maybe"`, "from", filters[0].Source.String(), "error", err)
		}
		f.invalidate(filters...)
		if !sleep(ctx, pause.next()) {
			return
		}
	}
}

// serve keeps the filters built until the stream ends, and returns why it did.
func (f *follower) serve(stream *follow.Stream, filters []Filter) error {
	defer stream.Close()
	f.Logger.Info("following the database", "from", filters[0].Source.String(), "tables", len(filters))
	f.state.Store(&streamState{stream: stream, filters: filters})
	for i, declared := range filters {
		k := f.startKeeper(stream.Context(), declared, newTableUpkeep(stream, i))
		defer k.stop(nil)
	}
	<-stream.Context().Done()
	return context.Cause(stream.Context())
}

// invalidate makes filters unbuilt, if they are not. The gate already holds them in doubt, so a failure
// does no harm. But clients' caches hear of it this way, and no copy of such a filter says "absent".
func (s Server) invalidate(filters ...Filter) {
	var entry filter.Entry
	s.Keyspace.Read(func(v filter.View) {
		for _, declared := range filters {
			f := v.At(declared.Key)
			if _, claimed := f.Claim(); f.Is(declared.Kind) && (f.State() != filter.Unbuilt || claimed) {
				entry.Mutations = append(entry.Mutations, &filter.Invalidate{Key: declared.Key})
			}
		}
	})
	if len(entry.Mutations) > 0 {
		_ = s.Keyspace.Commit(&entry, nil)
	}
}

// sink logs a stream's keys as ordinary adds.
type sink struct {
	Server
	filters []Filter
}

func (s sink) Index() uint64 { return s.Keyspace.Index() }

func (s sink) Add(table int, items [][]byte) error {
	add := &filter.Add{Key: s.filters[table].Key, Settings: filter.Settings{Kind: filter.Bloom}, NoCreate: true, Items: items}
	var refusal error
	err := s.Keyspace.Commit(&filter.Entry{Mutations: []filter.Mutation{add}}, func(tx *filter.Tx) {
		result := tx.Next()
		refusal = result.Err
		if i := slices.IndexFunc(result.Refused, func(err error) bool { return err != nil }); i >= 0 {
			refusal = result.Refused[i]
		}
	})
	return errors.Join(err, refusal)
}

// Fence sends a fence to a database that this node follows.
func (s *Scheduler) Fence(ctx context.Context, database string) fence.Report {
	state := starting
	if f := (*s.followers.Load())[database]; f != nil {
		state = f.state.Load()
	}
	if state.stream == nil {
		return fence.Report{Failure: state.doubt}
	}
	passage, err := state.stream.Fence(ctx)
	if err != nil {
		return fence.Report{Failure: doubtOf(err)}
	}
	report := fence.Report{Index: s.Keyspace.Index(), Cost: passage.Cost}
	for i, standing := range passage.Tables {
		key := state.filters[i].Key
		report.Keys = append(report.Keys, fence.Standing{DB: key.DB, Name: []byte(key.Name), Doubt: doubtOf(standing.Doubt), Visible: standing.Visible})
	}
	return report
}

func doubtOf(err error) command.Doubt {
	if err == nil {
		return command.Doubt{}
	}
	doubt := command.Doubt{Reason: fence.StreamLost, Detail: err.Error()}
	switch _, isProblem := errors.AsType[*follow.Problem](err); {
	case errors.Is(err, follow.ErrLoading):
		doubt.Reason = fence.Loading
	case errors.Is(err, follow.ErrReloading):
		doubt.Reason = fence.Reloading
	case errors.Is(err, follow.ErrBehind):
		doubt.Reason = fence.FenceLate
	case isProblem, errors.Is(err, follow.ErrUnfit):
		doubt.Reason = fence.NeedsSetup
	}
	return doubt
}

// sleep reports whether ctx outlasted the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
