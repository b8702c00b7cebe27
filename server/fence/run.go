package fence

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/weir/weir/filter"
)

// Marks is the guard's table. See filter/lease.
type Marks interface {
	Follow(key filter.Key, index uint64, refresh func())
	Unfollow(filter.Key)
	SetVisible(key filter.Key, index uint64)
}

// Group is how a member reaches the others.
type Group interface {
	Ask(ctx context.Context, member uint64, request, reply any) error
	Confirm() error
}

// Config is what a gate works with.
type Config struct {
	Logger *slog.Logger
	Marks  Marks
	// Send sends a fence to a database that this node follows.
	Send func(ctx context.Context, database string) Report
	// Group is nil on a lone server.
	Group Group
	// OnDoubt is told when a key that could say "absent" no longer can.
	OnDoubt func(filter.Key)
}

// Run sends fences for whatever keys are followed, until ctx ends.
func (g *Gate) Run(ctx context.Context, config Config) {
	var running sync.WaitGroup
	defer running.Wait()
	var before map[filter.Key]filter.Followed
	for {
		now := g.keyspace.Following().Keys()
		old, routes := *g.routes.Load(), map[route]*rounds{}
		for key, followed := range now {
			if _, known := before[key]; !known {
				g.keyspace.Read(func(v filter.View) { config.Marks.Follow(key, v.Index(), func() { g.refresh(key) }) })
			}
			via := routeOf(followed)
			if routes[via] == nil && old[via] != nil {
				routes[via] = old[via]
			} else if routes[via] == nil {
				routes[via] = startRounds(ctx, &running, g.sender(config, via), g.publisher(config, via))
			}
		}
		g.routes.Store(&routes)
		for via, r := range old {
			if routes[via] == nil {
				r.stop()
			}
		}
		for key := range before {
			if _, still := now[key]; !still {
				config.Marks.Unfollow(key)
			}
		}
		before = now
		select {
		case <-g.keyspace.FollowingChanged():
		case <-ctx.Done():
			return
		}
	}
}

func (g *Gate) refresh(key filter.Key) {
	g.roundsOf(routeOf(g.keyspace.Following().Keys()[key])).request()
}

// sender returns what sends one fence by a route.
func (g *Gate) sender(c Config, via route) func(ctx context.Context, maxAge time.Duration) Report {
	switch via.follower {
	case g.keyspace.Member():
		return func(ctx context.Context, _ time.Duration) Report { return c.Send(ctx, via.database) }
	case 0:
		return func(context.Context, time.Duration) Report {
			return failed(NoFollower, "no member follows the table yet")
		}
	}
	return func(ctx context.Context, maxAge time.Duration) (report Report) {
		if err := c.Group.Ask(ctx, via.follower, request{via.database, maxAge}, &report); err != nil {
			return failed(NoFollower, fmt.Sprintf("member %s, which follows the table, did not answer: %v", filter.MemberName(via.follower), err))
		}
		// The rows come through the group's log. Waiting for them here keeps the promise under READONLY too.
		if g.keyspace.Index() < report.Index {
			if err := c.Group.Confirm(); err != nil {
				return failed(FenceLate, err.Error())
			}
		}
		return report
	}
}

// publisher returns what passes each outcome on to the guard, to clients' caches and to the log.
func (g *Gate) publisher(c Config, via route) func(*round) {
	reasons := map[filter.Key]string{}
	return func(ended *round) {
		for key, followed := range g.keyspace.Following().Keys() {
			if routeOf(followed) != via {
				continue
			}
			doubt := ended.doubt(key)
			before, known := reasons[key]
			reasons[key] = doubt.Reason
			switch {
			case known && doubt.Reason == before:
			case doubt.Reason == "":
				c.Logger.Info("the filter is level with its table", "db", key.DB, "key", key.Name)
			case known && before == "":
				c.OnDoubt(key)
				c.Logger.Warn(`the filter answers "maybe" for now`, "db", key.DB, "key", key.Name, "reason", doubt.Reason, "detail", doubt.Detail)
			}
		}
		for _, standing := range ended.Keys {
			if standing.Doubt.Reason == "" {
				c.Marks.SetVisible(standing.key(), standing.Visible)
			}
		}
	}
}
