// Package fence decides whether a filter that follows a table may say "absent".
//
// It may once a fence that was sent after the lookup arrived has passed. The member that
// follows the table sends fences to the database. Any other asks that member for one:
//
//	lookups --> rounds --> the follower's rounds --> database
//	            (here)     (on the same node, for a lone server)
//
// Each node has one fence in flight for each database, and the lookups that arrive
// meanwhile share the next. So a flood of absent ids costs the database a few hundred
// queries a second, however large it is. Whatever goes wrong, the answer is "maybe".
package fence

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/protocol/command"
)

// The reasons for a doubt. They are labels of a metric, which docs/following.md lists.
const (
	Loading    = "loading"
	Reloading  = "reloading"
	NeedsSetup = "needs-setup"
	StreamLost = "stream-lost"
	FenceLate  = "fence-late"
	NoFollower = "no-follower"
)

// Reasons lists them.
var Reasons = []string{Loading, Reloading, NeedsSetup, StreamLost, FenceLate, NoFollower}

// Report is the outcome of one fence. Members send it to each other as JSON.
type Report struct {
	// Failure applies to every key. It is zero if the fence passed.
	Failure command.Doubt
	Keys    []Standing
	// Index is a position in the keyspace's log that covers every row of the fence.
	Index uint64
	// Age is how long before the request the fence was sent, if it was an earlier one.
	Age time.Duration
	// Cost is about the processor time that the fence took on the database.
	Cost time.Duration `json:"-"`
}

// Standing is what a fence says of one key.
type Standing struct {
	DB    uint8
	Name  []byte
	Doubt command.Doubt
	// Visible is a position in the keyspace's log. Queries can see every row that was added by then.
	Visible uint64
}

func (s Standing) key() filter.Key { return filter.Key{DB: s.DB, Name: string(s.Name)} }

// A route is the way to a database's fences.
type route struct {
	database string
	follower uint64
}

func routeOf(f filter.Followed) route { return route{f.Database, f.Follower} }

// Gate implements [command.SourceGate]. Until Run, it holds every followed key in doubt.
type Gate struct {
	keyspace *filter.Keyspace
	routes   atomic.Pointer[map[route]*rounds]
}

// New returns the gate of a keyspace.
func New(keyspace *filter.Keyspace) *Gate {
	g := &Gate{keyspace: keyspace}
	g.routes.Store(new(map[route]*rounds))
	return g
}

// roundsOf returns nil if fences are not being sent that way yet.
func (g *Gate) roundsOf(r route) *rounds { return (*g.routes.Load())[r] }

// Follows reports whether any key is followed.
func (g *Gate) Follows() bool { return g.keyspace.Following() != nil }

// Open reports whether a key may say "absent" with no new fence.
func (g *Gate) Open(db uint8, name []byte) bool {
	// Most keys are settled here, where a map's index needs no copy of the name.
	followed, is := g.keyspace.Following().Keys()[filter.Key{DB: db, Name: string(name)}]
	if !is || followed.MaxLag == 0 {
		return !is
	}
	return clock.Now() < g.CurrentUntil(filter.Key{DB: db, Name: string(name)})
}

// CurrentUntil is when Open will end. It asks for the next fence once half of that time has gone.
func (g *Gate) CurrentUntil(key filter.Key) clock.Time {
	followed, is := g.keyspace.Following().Keys()[key]
	if !is {
		return clock.Forever
	}
	r := g.roundsOf(routeOf(followed))
	last := r.latest()
	if followed.MaxLag == 0 || last.doubt(key).Reason != "" {
		return 0
	}
	if last.age() > followed.MaxLag/2 {
		r.request()
	}
	return last.sent.Add(followed.MaxLag)
}

// Wait waits for a new fence for each key that is followed, and returns the keys that it did not vouch for in time.
func (g *Gate) Wait(ctx context.Context, keys []filter.Key) (inDoubt []filter.Key) {
	following := g.keyspace.Following().Keys()
	awaited := make([]*round, len(keys))
	for i, key := range keys {
		followed, is := following[key]
		switch r := g.roundsOf(routeOf(followed)); {
		case !is:
		case r.doubt(key, patience).Reason == "":
			awaited[i] = r.join()
		default: // a wait would most likely be in vain, and "maybe" needs none
			r.retry()
			inDoubt = append(inDoubt, key)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for i, key := range keys {
		if r := awaited[i]; r != nil && !r.vouchesFor(ctx, key) {
			inDoubt = append(inDoubt, key)
		}
	}
	return inDoubt
}

// Doubt says why a key cannot say "absent" at present. It is zero if it can, or is not followed.
func (g *Gate) Doubt(key filter.Key) command.Doubt {
	followed, is := g.keyspace.Following().Keys()[key]
	if !is {
		return command.Doubt{}
	}
	return g.roundsOf(routeOf(followed)).doubt(key, max(patience, followed.MaxLag))
}

// Failing says why every fence for a key has failed of late, and for how long.
func (g *Gate) Failing(key filter.Key) (reason string, _ time.Duration) {
	last := g.roundsOf(routeOf(g.keyspace.Following().Keys()[key])).latest()
	if last.failingSince.IsZero() {
		return "", 0
	}
	return last.Failure.Reason, time.Since(last.failingSince)
}

// A request asks the follower for a fence.
type request struct {
	Database string
	// MaxAge allows the last one, if it is that recent.
	MaxAge time.Duration
}

// Answer serves another member's request.
func (g *Gate) Answer(ctx context.Context, body json.RawMessage) (any, error) {
	var asked request
	if err := json.Unmarshal(body, &asked); err != nil {
		return nil, err
	}
	r := g.roundsOf(route{asked.Database, g.keyspace.Member()})
	if r == nil {
		return failed(NoFollower, "the member that should follow the table does not"), nil
	}
	last := r.latest()
	if age := last.age(); age < asked.MaxAge {
		report := last.Report
		report.Age = age
		return report, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	next := r.join()
	if !next.wait(ctx) {
		return Report{Failure: lateFence}, nil
	}
	return next.Report, nil
}

func failed(reason, detail string) Report {
	return Report{Failure: command.Doubt{Reason: reason, Detail: detail}}
}
