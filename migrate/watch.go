package migrate

import (
	"context"
	"maps"

	"github.com/redis/go-redis/v9"
)

// mostWatched bounds a connection's keys, since each WATCH makes Redis go through all the earlier ones.
const mostWatched = 1000

// A watch spares filters their second read. It is a connection to one node that WATCHes them for
// the whole run, so an EXEC at the end succeeds only if nothing has written to any. If the
// connection is lost, the EXEC fails too, because a [redis.Conn] does not dial again.
type watch struct {
	conn    *redis.Conn
	filters map[Filter]bool
}

type watches map[*node]watch

// startWatches leaves out the filters that it cannot watch. Close the result.
func startWatches(ctx context.Context, filters []Filter) watches {
	ws := watches{}
	for _, f := range filters {
		if _, started := ws[f.node]; !started {
			ws[f.node] = watch{f.node.client.EphemeralConn(), map[Filter]bool{}}
		}
		if w := ws[f.node]; len(w.filters) < mostWatched {
			w.filters[f] = true
		}
	}
	for _, w := range ws {
		pipe := w.conn.Pipeline()
		for f := range w.filters {
			pipe.Do(ctx, "WATCH", f.Key) // a cluster takes the keys of one slot at a time
		}
		if _, err := pipe.Exec(ctx); err != nil {
			clear(w.filters)
		}
	}
	return ws
}

// untouched returns the filters that certainly have not changed since the watches started. Call it once.
func (ws watches) untouched(ctx context.Context) map[Filter]bool {
	filters := map[Filter]bool{}
	for _, w := range ws {
		pipe := w.conn.TxPipeline()
		pipe.Ping(ctx) // an empty transaction would not be sent
		if _, err := pipe.Exec(ctx); err == nil {
			maps.Copy(filters, w.filters)
		}
	}
	return filters
}

func (ws watches) close() {
	for _, w := range ws {
		_ = w.conn.Close()
	}
}
