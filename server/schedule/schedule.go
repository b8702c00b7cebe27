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
	var keepers []*keeper
	turns := make(chan struct{}, maxAtOnce)
	for _, f := range filters {
		k := &keeper{Server: server, Filter: f, turns: turns, requests: make(chan chan<- error)}
		if _, err := k.inspect(); err != nil {
			return nil, fmt.Errorf("declaring %q: %w", f.Key.Name, err)
		}
		keepers = append(keepers, k)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	var running sync.WaitGroup
	for _, k := range keepers {
		server.Jobs.SetSource(k.Key, func(kind filter.Kind) error { return k.request(ctx, kind) })
		running.Go(func() { k.run(ctx) })
	}
	return func() {
		cancel(errors.New("the server is stopping"))
		running.Wait()
	}, nil
}

// A keeper looks after one filter.
type keeper struct {
	Server
	Filter
	turns    chan struct{}     // holds a token for each scheduled rebuild that is running
	requests chan chan<- error // each is told whether the job began

	backoff     time.Duration // zero unless the last attempt failed
	failedAt    time.Time
	lastClaimed int64 // the attempt that it has backed off from
}

func (k *keeper) request(ctx context.Context, kind filter.Kind) error {
	if kind != k.Kind {
		return filter.ErrWrongKind
	}
	began := make(chan error, 1)
	for {
		if status := k.Jobs.Status(k.Key); status.Running {
			return fmt.Errorf("%w: the key has job %q", rebuild.ErrBusy, status.Job)
		}
		select {
		case k.requests <- began:
			return <-began
		case <-time.After(checkEvery): // the keeper may just have begun by itself
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (k *keeper) run(ctx context.Context) {
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		// If that fails so will the rebuild, which reports it.
		if last, _ := k.inspect(); k.isDue(last) && !k.leavesToOthers() {
			select {
			case k.turns <- struct{}{}:
				k.rebuild(ctx, make(chan error, 1), last.Time+1)
				<-k.turns
			default:
			}
		}
		select {
		case began := <-k.requests:
			k.rebuild(ctx, began, 0)
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// inspect returns the filter's last rebuild, which is zero if it has had none. It declares a missing filter.
func (k *keeper) inspect() (last filter.Rebuilt, err error) {
	var missing bool
	k.Keyspace.Read(func(v filter.View) {
		f := v.At(k.Key)
		if missing = f == nil; f.Is(k.Kind) {
			last, _ = f.Rebuilt()
		}
	})
	if missing {
		settings := k.Options.Apply(k.Defaults(k.Kind))
		if _, err = k.Keyspace.Do(&filter.BeginRebuild{Key: k.Key, Settings: settings, DeclareOnly: true}); err == nil {
			k.backoff = 0
		}
	}
	return last, err
}

// leavesToOthers is true while another member of a group rebuilds the filter. It also takes
// another's failure for its own, or a source that is down would get an attempt from each.
func (k *keeper) leavesToOthers() (leave bool) {
	k.Keyspace.Read(func(v filter.View) {
		f := v.At(k.Key)
		if _, leave = f.Claim(); !leave && f.LastClaimed() != 0 && f.LastClaimed() != k.lastClaimed {
			k.lastClaimed, leave = f.LastClaimed(), true
			k.backOff()
		}
	})
	return leave
}

func (k *keeper) backOff() {
	k.backoff, k.failedAt = min(max(2*k.backoff, firstRetry), lastRetry), time.Now()
}

func (k *keeper) isDue(last filter.Rebuilt) bool {
	now := time.Now()
	switch {
	case k.backoff > 0 && last.Time <= k.failedAt.UnixMilli():
		return now.Sub(k.failedAt) >= k.backoff || k.comesAgain(k.failedAt, now)
	case last.Time == 0:
		return true
	}
	return k.comesAgain(time.UnixMilli(last.Time-last.Millis), now)
}

func (k *keeper) comesAgain(after, now time.Time) bool {
	return k.Schedule != nil && !k.Schedule.Next(after).After(now)
}

func (k *keeper) rebuild(ctx context.Context, began chan<- error, unlessSince int64) {
	_, err := feed.Run(ctx, newLocalJob(k, began, unlessSince), k.Source, nil)
	switch {
	case err == nil:
		k.backoff = 0
	case !errors.Is(err, rebuild.ErrBusy) && ctx.Err() == nil:
		k.backOff()
		k.Keyspace.Read(func(v filter.View) { k.lastClaimed = v.At(k.Key).LastClaimed() })
		k.Logger.Info("the rebuild will be retried", "db", k.Key.DB, "key", k.Key.Name, "within", k.backoff)
	}
}
