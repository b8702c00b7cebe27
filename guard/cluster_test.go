package guard

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/testserver"
)

func (w *world) onCluster(options *redis.ClusterOptions) func(*Config) {
	cluster := redis.NewClusterClient(options)
	w.Cleanup(func() { _ = cluster.Close() })
	return func(c *Config) { c.Cache = cluster }
}

// twoNodes starts a cluster whose nodes have half of the slots each.
func (w *world) twoNodes() (first, second *redis.Client) {
	var nodes [2]*redis.Client
	for i := range nodes {
		nodes[i] = w.dial(testserver.Redis(w.T, "--cluster-enabled", "yes").Addr)
		w.do(nodes[i], "CLUSTER", "ADDSLOTSRANGE", i*8192, i*8192+8191)
	}
	host, port, _ := net.SplitHostPort(nodes[1].Options().Addr)
	w.do(nodes[0], "CLUSTER", "MEET", host, port, nodes[1].ConfigGet(w.Context(), "cluster-port").Val()["cluster-port"])
	for _, node := range nodes {
		w.until(func() bool { return strings.Contains(node.ClusterInfo(w.Context()).Val(), "cluster_state:ok") })
	}
	return nodes[0], nodes[1]
}

// The client takes the first node to have every slot, as it may during a migration or after the second has failed.
func TestRedirectedKeysAreCachedAndFailAlone(t *testing.T) {
	w := newWorld(t)
	first, second := w.twoNodes()
	p := w.process(w.onCluster(&redis.ClusterOptions{ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
		return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: first.Options().Addr}}}}, nil
	}}))
	both := rows{1: "one", 2: "two"}
	r := p.read(1, 2)
	p.query(1, 2).reply(both)
	r.gives(both)
	p.read(1, 2).gives(both)

	lost := 1 + int(w.do(first, "CLUSTER", "KEYSLOT", "guard:f:2").(int64)/8192)
	_ = second.ShutdownNoSave(t.Context())
	for range 2 {
		r = p.read(1, 2)
		p.query(lost).reply(both)
		r.gives(both)
	}
}

func TestRaceIsSettledKeyByKeyOnACluster(t *testing.T) {
	w := newWorld(t)
	node, _ := w.twoNodes()
	p := w.process(w.onCluster(&redis.ClusterOptions{Addrs: []string{node.Options().Addr}}))

	early := p.read(1, 2, 3)
	q := p.query(1, 2, 3)
	require.NoError(t, p.Update(t.Context(), nil, 2, 3))
	q.reply(rows{1: "old", 2: "old", 3: "old"})
	early.gives(rows{1: "old", 2: "old", 3: "old"})
	late := p.read(1, 2, 3)
	p.query(2, 3).reply(rows{2: "new", 3: "new"})
	late.gives(rows{1: "old", 2: "new", 3: "new"})
}

func TestANodeThatIsDownCostsOnlyItsOwnKeys(t *testing.T) {
	w := newWorld(t)
	doomed := testserver.Redis(t)
	p := w.process(w.onCluster(&redis.ClusterOptions{ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
		return []redis.ClusterSlot{
			{Start: 0, End: 8191, Nodes: []redis.ClusterNode{{Addr: w.cache.Options().Addr}}},
			{Start: 8192, End: 16383, Nodes: []redis.ClusterNode{{Addr: doomed.Addr}}},
		}, nil
	}}))
	kept, lost := []int{1, 4, 5}, []int{2, 3} // by their keys' slots
	p.fill(kept[0], "kept")
	p.fill(lost[0], "lost")
	doomed.Kill()

	for range 2 { // the second time, kept[1] has been cached
		r := p.read(kept[0], kept[1], lost[0])
		q := receive(w, p.queries)
		assert.NotContains(t, q.ids, kept[0])
		q.reply(rows{kept[1]: "filled", lost[0]: "loaded"})
		r.gives(rows{kept[0]: "kept", kept[1]: "filled", lost[0]: "loaded"})
	}
	p.read(kept[1]).gives(rows{kept[1]: "filled"})

	w.do(w.weir, "GUARD.CHECK", "f", "other", kept[2], lost[1])
	r := p.read(kept[2], lost[1])
	p.query(lost[1]).reply(nil) // a lease is still honoured where its load can be shared
	w.do(w.weir, "GUARD.DONE", "f", "other", "MISSING", kept[2])
	r.gives(rows{})
}

func TestAClusterThatNeverAnswersStrandsNobody(t *testing.T) {
	w := newWorld(t)
	p := w.process(w.onCluster(&redis.ClusterOptions{ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
		<-t.Context().Done()
		return nil, t.Context().Err()
	}}), func(c *Config) { c.Timeout = 100 * time.Millisecond })
	p.fill(1, "one")
}
