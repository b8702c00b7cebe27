package migrate

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/hashslot"
)

// mostWatched bounds a connection's keys, since Redis goes through all the earlier ones for each.
const mostWatched = 1000

// A watch spares filters their second read. It is a connection to one node that WATCHes them for
// the whole run, so an EXEC at the end succeeds only if nothing has written to any. If the
// connection is lost, the EXEC fails too, because a [redis.Conn] does not dial again.
type watch struct {
	conn *redis.Conn
	keys map[string]bool
}

type watches map[*node]watch

// startWatches leaves out the filters that it cannot watch. Close the result.
func startWatches(ctx context.Context, filters []Filter) watches {
	byNode := map[*node][]string{}
	for _, f := range filters {
		if len(byNode[f.node]) < mostWatched {
			byNode[f.node] = append(byNode[f.node], f.Key)
		}
	}
	ws := watches{}
	for n, keys := range byNode {
		if n.canWatch() {
			ws[n] = n.watch(ctx, keys)
		}
	}
	return ws
}

// canWatch needs a connection that the workers can spare, and Redis 6.2. In 6.0, WATCH could miss PERSIST and SWAPDB.
func (n *node) canWatch() bool {
	var major, minor int
	_, _ = fmt.Sscanf(n.before["redis_version"], "%d.%d", &major, &minor) // an unknown version stays 0
	return (major > 6 || major == 6 && minor >= 2) && n.client.Options().PoolSize > workers
}

// watch sends as few commands as a cluster allows, as each costs a weir's group a round of messages.
func (n *node) watch(ctx context.Context, keys []string) watch {
	w := watch{n.client.EphemeralConn(), map[string]bool{}}
	bySlot := map[int][]any{}
	for _, key := range keys {
		var slot int
		if n.before.IsCluster() {
			slot = hashslot.Of(key)
		}
		w.keys[key], bySlot[slot] = true, append(bySlot[slot], key)
	}
	pipe := w.conn.Pipeline()
	for _, keys := range bySlot {
		pipe.Do(ctx, append([]any{"WATCH"}, keys...)...)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		clear(w.keys)
	}
	return w
}

// split divides the receipts by whether a watch covers their filter.
func (ws watches) split(receipts []receipt) (covered, rest []receipt) {
	for _, r := range receipts {
		if ws[r.node].keys[r.Key] {
			covered = append(covered, r)
		} else {
			rest = append(rest, r)
		}
	}
	return covered, rest
}

// end leaves covered only the filters that certainly have not changed since the watches started.
func (ws watches) end(ctx context.Context) {
	for _, w := range ws {
		pipe := w.conn.TxPipeline()
		pipe.Ping(ctx) // an empty transaction would not be sent
		if _, err := pipe.Exec(ctx); err != nil {
			clear(w.keys)
		}
	}
}

func (ws watches) close() {
	for _, w := range ws {
		_ = w.conn.Close()
	}
}
