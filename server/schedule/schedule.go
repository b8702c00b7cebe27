// Package schedule keeps the filters that a configuration file declares built and fresh.
//
//	file -> Scheduler -> filter.Declare, in the log -> Apply makes incomplete filters unbuilt
//	            |
//	            +-> a keeper for each key: is a rebuild due? -> runner: one attempt, then backoff
//	            +-> a follower for each database: its stream -> a keeper for each of its tables
//
// It stores nothing itself. When a filter is due follows from its state and its record
// of its last rebuild, so a restart postpones nothing, and a manual rebuild counts.
// Every member of a group runs a Scheduler, with or without a file.
package schedule

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/rebuild"
)

// docs/rebuilding.md states these.
const (
	checkEvery     = time.Second
	firstRetry     = 5 * time.Second
	lastRetry      = time.Hour
	maxAtOnce      = 8
	overdueAfter   = time.Hour
	heartbeatEvery = time.Minute
	maxSilence     = 5 * time.Minute
)

var (
	errStopping   = errors.New("the server is stopping")
	errRedeclared = errors.New("the key's declaration has changed")
)

// Server is what rebuilds run on.
type Server struct {
	Keyspace *filter.Keyspace
	Jobs     *rebuild.Jobs
	Logger   *slog.Logger
	// Defaults are a new filter's settings.
	Defaults func(filter.Kind) filter.Settings
	// Left reports whether another member has left the group. It is nil on a lone server.
	Left func(member uint64) bool
	// Failing says why the fences for a followed key have failed of late, and for how long.
	Failing   func(filter.Key) (reason string, _ time.Duration)
	IsSidecar bool
}

// Scheduler keeps one node's declarations in the keyspace, and their filters built.
type Scheduler struct {
	Server
	slots   chan struct{} // holds a token for each scheduled rebuild that is running
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup

	mu      sync.Mutex
	filters []Filter
	keepers map[filter.Key]*keeper
	// followers are by database. Fences read the map without the lock, so it is replaced and never changed.
	followers atomic.Pointer[map[string]*follower]
}

// Start declares the filters, and then rebuilds them in the background until Stop.
// By the time that it returns, each one that is missing or incomplete is unbuilt.
func Start(server Server, filters []Filter) (*Scheduler, error) {
	s := &Scheduler{Server: server, slots: make(chan struct{}, maxAtOnce)}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.followers.Store(new(map[string]*follower))
	if err := s.Replace(filters); err != nil {
		s.Stop()
		return nil, err
	}
	s.running.Go(s.keepDeclared)
	return s, nil
}

// Stop aborts the rebuilds that are running. The declarations stay in the keyspace.
func (s *Scheduler) Stop() {
	s.mu.Lock()
	s.cancel(errStopping)
	s.mu.Unlock()
	s.running.Wait()
}

// Replace gives the scheduler a new set of declarations. A rebuild goes on if its
// declaration is as it was. After an error the scheduler keeps the old set.
func (s *Scheduler) Replace(filters []Filter) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := context.Cause(s.ctx); err != nil {
		return err
	}
	if err := s.declare(filters); err != nil {
		return err
	}
	kept := map[filter.Key]*keeper{}
	for _, f := range filters {
		if k := s.keepers[f.Key]; k != nil && f.sameAs(k.Filter) {
			kept[f.Key] = k
		}
	}
	for key, k := range s.keepers {
		if kept[key] == nil {
			k.stop(errRedeclared)
		}
	}
	s.replaceFollowers(byDatabase(filters))
	for _, f := range filters {
		if kept[f.Key] == nil && f.Follow == nil {
			kept[f.Key] = s.startKeeper(s.ctx, f, nil)
		}
	}
	s.filters, s.keepers = filters, kept
	return nil
}

// replaceFollowers keeps a database's stream only if all its filters are as they were.
func (s *Scheduler) replaceFollowers(databases map[string][]Filter) {
	followers := map[string]*follower{}
	for database, f := range *s.followers.Load() {
		if slices.EqualFunc(f.filters, databases[database], Filter.sameAs) {
			followers[database] = f
		} else {
			f.stop(errRedeclared)
		}
	}
	for database, filters := range databases {
		if followers[database] == nil {
			followers[database] = s.startFollower(filters)
		}
	}
	s.followers.Store(&followers)
}

// keepDeclared logs what falls due later: heartbeats, the end of departed
// members' declarations, and this member's own once its group has been upgraded.
func (s *Scheduler) keepDeclared() {
	for checks := time.Tick(checkEvery); ; {
		select {
		case <-checks:
		case <-s.ctx.Done():
			return
		}
		s.mu.Lock()
		_ = s.declare(s.filters) // the next check tries again
		s.mu.Unlock()
	}
}
