package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"
)

// load is a row of the table.
type load struct {
	name, unit, target string
	run                func(context.Context, strategy) (figure, error)
	charted            bool
	needsFollowing     bool     // its target is for that strategy, and not for weir as the application feeds it
	figures            []figure // one for each strategy
}

// figure is what a load measured.
type figure struct {
	n      int64
	detail string
	met    bool
}

func (f figure) String() string { return humanize.Comma(f.n) + f.detail }

// slowQuery stands for a query worth caching, in the loads that are about queries overlapping.
const slowQuery = 200 * time.Millisecond

func (s *environment) loads() []*load {
	requests := 1_000_000 / s.shrink
	// 10% over the error rate at full size, where that is three standard deviations; a smaller run gets as many.
	allowed := int64(float64(requests)*errorRate + 100/math.Sqrt(float64(s.shrink)))
	keys := max(1, 100/s.shrink) * 1000
	return []*load{{
		name: humanize.Comma(requests) + " requests for one id that does not exist",
		unit: "queries", target: "at most 1", charted: true,
		run: s.countQueries(job{Traffic: oneMissing, Count: requests}, 0, 1),
	}, {
		name: humanize.Comma(requests) + " requests for distinct ids that do not exist",
		unit: "queries", target: "at most " + humanize.Comma(allowed) + ", and the audits", charted: true,
		run: s.countQueriesWithAudits(job{Traffic: distinctMissing, Count: requests}, allowed),
	}, {
		name: "1,000 concurrent readers of one expired key",
		unit: "queries", target: "exactly 1", charted: true,
		run: s.countQueries(job{Traffic: stampede, Count: 1000, QueryTime: slowQuery}, 1, 1),
	}, {
		name: fmt.Sprintf("cache flushed under %d readers", processes*crowd),
		unit: "queries at once", target: fmt.Sprintf("at most %d", maxLoads), charted: true,
		run: s.flush,
	}, {
		name: humanize.Comma(keys) + " keys cached at one moment",
		unit: "expiries in the worst second", target: "at most 5%", charted: true,
		run: func(ctx context.Context, strategy strategy) (figure, error) { return s.expiries(ctx, strategy, keys) },
	}, {
		name: "500 cold ids on a three-node cluster",
		unit: "queries (round trips for 50 ids, for 500)", target: "1, and no more trips",
		run: s.batch,
	}, {
		name: humanize.Comma(s.creates()) + " rows created while being read",
		unit: `wrong "not found" answers`, target: "none",
		run: s.countHidden(creations),
	}, {
		name: humanize.Comma(s.creates()) + " rows written behind the application's back",
		unit: `wrong "not found" answers`, target: "none, when following", needsFollowing: true,
		run: s.countHidden(otherWriters),
	}}
}

// judged is the strategy that the target is for.
func (l *load) judged() strategy {
	if l.needsFollowing {
		return following
	}
	return weir
}

func (s *environment) countHidden(traffic traffic) func(context.Context, strategy) (figure, error) {
	return func(ctx context.Context, strategy strategy) (figure, error) {
		t, err := s.run(ctx, job{Strategy: strategy, Traffic: traffic, Count: s.creates()})
		return figure{n: t.Hidden, met: t.Hidden == 0}, err
	}
}

func (s *environment) measure(ctx context.Context, l *load, strategy strategy) (figure, error) {
	if err := s.reset(ctx); err != nil {
		return figure{}, err
	}
	f, err := l.run(ctx, strategy)
	if err != nil {
		return f, fmt.Errorf("%s, %s: %w", l.name, strategy, err)
	}
	return f, nil
}

func (s *environment) creates() int64 { return max(100, 2000/s.shrink) }

func (s *environment) countQueries(j job, least, most int64) func(context.Context, strategy) (figure, error) {
	return func(ctx context.Context, strategy strategy) (figure, error) {
		j.Strategy = strategy
		t, err := s.run(ctx, j)
		return figure{n: t.Queries, met: least <= t.Queries && t.Queries <= most}, err
	}
}

// countQueriesWithAudits counts the audits among the queries, and allows for as many as docs/guard.md does by default.
func (s *environment) countQueriesWithAudits(j job, most int64) func(context.Context, strategy) (figure, error) {
	const requestsPerAudit, auditsPerSecond = 1000, 4
	return func(ctx context.Context, strategy strategy) (figure, error) {
		j.Strategy = strategy
		began := time.Now()
		t, err := s.run(ctx, j)
		audits := min(j.Count/requestsPerAudit, int64(auditsPerSecond*(1+time.Since(began).Seconds())))
		return figure{n: t.Queries, met: t.Queries <= most+audits}, err
	}
}

func (s *environment) flush(ctx context.Context, strategy strategy) (figure, error) {
	if _, err := s.run(ctx, job{Strategy: strategy, Traffic: warmUp, Count: popularRows}); err != nil {
		return figure{}, err
	}
	t, err := s.run(ctx, job{Strategy: strategy, Traffic: flushUnderLoad, Count: max(2000, 10_000/s.shrink), QueryTime: slowQuery})
	peak := mostAtOnce(t.Spans)
	return figure{n: peak, met: 0 < peak && peak <= maxLoads}, err
}

func mostAtOnce(spans []span) (most int64) {
	type event struct{ at, change int64 }
	var events []event
	for _, s := range spans {
		events = append(events, event{s.From, 1}, event{s.To, -1})
	}
	slices.SortFunc(events, func(a, b event) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.change, b.change)) })
	var running int64
	for _, e := range events {
		running += e.change
		most = max(most, running)
	}
	return most
}

func (s *environment) expiries(ctx context.Context, strategy strategy, count int64) (figure, error) {
	if _, err := s.run(ctx, job{Strategy: strategy, Traffic: warmUp, Count: count}); err != nil {
		return figure{}, err
	}
	keys, err := s.cache.Keys(ctx, "*").Result()
	if err != nil || int64(len(keys)) != count {
		return figure{}, cmp.Or(err, fmt.Errorf("%d of %d keys were cached", len(keys), count))
	}
	pipe := s.cache.Pipeline()
	var replies []*redis.DurationCmd
	for _, key := range keys {
		replies = append(replies, pipe.PExpireTime(ctx, key))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return figure{}, err
	}
	var seconds []span // the most that overlap is the most expiries within one second
	for _, reply := range replies {
		seconds = append(seconds, span{int64(reply.Val()), int64(reply.Val() + time.Second)})
	}
	worst := mostAtOnce(seconds)
	return figure{n: worst, met: worst <= count/20}, nil
}

func (s *environment) batch(ctx context.Context, strategy strategy) (figure, error) {
	if err := s.awaitCluster(ctx); err != nil {
		return figure{}, err
	}
	small, err := s.run(ctx, job{Strategy: strategy, Traffic: coldBatch, Count: 50, OnCluster: true})
	if err := cmp.Or(err, s.reset(ctx)); err != nil {
		return figure{}, err
	}
	large, err := s.run(ctx, job{Strategy: strategy, Traffic: coldBatch, Count: 500, OnCluster: true})
	return figure{
		n:      large.Queries,
		detail: fmt.Sprintf(" (%d, %d)", small.RoundTrips, large.RoundTrips),
		met:    large.Queries == 1 && large.RoundTrips <= small.RoundTrips,
	}, err
}
