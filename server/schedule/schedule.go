// Package schedule keeps the filters that a configuration file declares built and fresh.
//
// It stores nothing. When a filter is due follows from its own record of its
// last rebuild, so a restart postpones nothing, and a manual rebuild counts.
package schedule

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/rebuild"
	"github.com/weir/weir/source/feed"
)

// docs/rebuilding.md states these.
const (
	checkEvery = time.Second
	firstRetry = 5 * time.Second
	lastRetry  = time.Hour
	maxAtOnce  = 8
)

// Server is what rebuilds run on.
type Server struct {
	Keyspace *filter.Keyspace
	Jobs     *rebuild.Jobs
	Logger   *slog.Logger
	// Defaults are a new filter's settings.
	Defaults func(filter.Kind) filter.Settings
}

// Start makes each missing filter unbuilt, and then rebuilds them all in the
// background until stop is called, which aborts the rebuilds that are running.
func Start(server Server, filters []Filter) (stop func(), _ error) {
	var schedulers []*scheduler
	slots := make(chan struct{}, maxAtOnce)
	for _, f := range filters {
		s := &scheduler{Server: server, Filter: f, slots: slots, requests: make(chan chan<- error)}
		if _, err := s.declare(); err != nil {
			return nil, fmt.Errorf("declaring %q: %w", f.Key.Name, err)
		}
		schedulers = append(schedulers, s)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	var running sync.WaitGroup
	for _, s := range schedulers {
		server.Jobs.SetSource(s.Key, func(kind filter.Kind) error { return s.request(ctx, kind) })
		running.Go(func() { s.run(ctx) })
	}
	return func() {
		cancel(errors.New("the server is stopping"))
		running.Wait()
	}, nil
}

// A scheduler rebuilds one filter, when it is due and on request.
type scheduler struct {
	Server
	Filter
	slots    chan struct{}     // holds a token for each scheduled rebuild that is running
	requests chan chan<- error // from Jobs.Run; each is told whether its job began

	backoff     time.Duration // zero unless the last attempt failed
	failedAt    time.Time
	lastClaimed int64 // when the latest attempt that it has backed off from began
}

func (s *scheduler) request(ctx context.Context, kind filter.Kind) error {
	if kind != s.Kind {
		return filter.ErrWrongKind
	}
	began := make(chan error, 1)
	for {
		if status := s.Jobs.Status(s.Key); status.Running {
			return fmt.Errorf("%w: the key has job %q", rebuild.ErrBusy, status.Job)
		}
		select {
		case s.requests <- began:
			return <-began
		case <-time.After(checkEvery): // the scheduler may just have begun by itself
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *scheduler) run(ctx context.Context) {
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		last, _ := s.declare() // if that fails so will the rebuild, which reports it
		if s.isDue(last) {
			s.rebuildDue(ctx, last)
		}
		select {
		case began := <-s.requests:
			s.rebuild(ctx, began, 0)
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// declare creates the filter, unbuilt, if it is missing. It returns the filter's
// last rebuild, which is zero if it has had none.
func (s *scheduler) declare() (last filter.Rebuilt, err error) {
	var missing bool
	s.Keyspace.Read(func(v filter.View) {
		f := v.At(s.Key)
		missing = f == nil
		if f.Is(s.Kind) {
			last, _ = f.Rebuilt()
		}
	})
	if missing {
		settings := s.Options.Apply(s.Defaults(s.Kind))
		_, err = s.Keyspace.Do(&filter.BeginRebuild{Key: s.Key, Settings: settings, DeclareOnly: true})
		if err == nil {
			s.backoff = 0
		}
	}
	return last, err
}

// rebuildDue runs a rebuild that is due, unless another member of the group has
// tried, or too many are running. The next check comes back to it.
func (s *scheduler) rebuildDue(ctx context.Context, last filter.Rebuilt) {
	claimed, lastClaimed := s.claims()
	if claimed {
		return
	}
	if lastClaimed != 0 && lastClaimed != s.lastClaimed {
		// Another member tried and failed. Back off as if this one had, or a
		// source that is down would get an attempt from each.
		s.lastClaimed = lastClaimed
		s.backOff()
		return
	}
	select {
	case s.slots <- struct{}{}:
		s.rebuild(ctx, make(chan error, 1), last.Time+1)
		<-s.slots
	default:
	}
}

// claims reports whether a member of the group is rebuilding the filter, and when one last began to.
func (s *scheduler) claims() (claimed bool, lastClaimed int64) {
	s.Keyspace.Read(func(v filter.View) {
		f := v.At(s.Key)
		_, claimed = f.Claim()
		lastClaimed = f.LastClaimed()
	})
	return claimed, lastClaimed
}

func (s *scheduler) backOff() {
	s.backoff, s.failedAt = min(max(2*s.backoff, firstRetry), lastRetry), time.Now()
}

func (s *scheduler) isDue(last filter.Rebuilt) bool {
	now := time.Now()
	switch {
	case s.backoff > 0 && last.Time <= s.failedAt.UnixMilli():
		return now.Sub(s.failedAt) >= s.backoff || s.scheduledBetween(s.failedAt, now)
	case last.Time == 0:
		return true
	}
	return s.scheduledBetween(time.UnixMilli(last.Time-last.Millis), now)
}

func (s *scheduler) scheduledBetween(after, now time.Time) bool {
	return s.Schedule != nil && !s.Schedule.Next(after).After(now)
}

func (s *scheduler) rebuild(ctx context.Context, began chan<- error, unlessSince int64) {
	_, err := feed.Run(ctx, newLocalJob(s, began, unlessSince), s.Source, nil)
	switch {
	case err == nil:
		s.backoff = 0
	case !errors.Is(err, rebuild.ErrBusy) && ctx.Err() == nil:
		s.backOff()
		_, s.lastClaimed = s.claims()
		s.Logger.Info("the rebuild will be retried", "db", s.Key.DB, "key", s.Key.Name, "within", s.backoff)
	}
}
