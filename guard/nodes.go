package guard

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
)

// node is one server of the cache. Each fails alone, so that an outage sends only its own keys to the database.
type node struct {
	reads, writes *breaker // separate, because a full cache refuses only writes
}

func newNode(client redis.UniversalClient, name string, config Config, keyErrors ...string) *node {
	return &node{newBreaker(client, name, config, keyErrors...), newBreaker(client, name+" writes", config, keyErrors...)}
}

func (n *node) down() bool { return n.reads.down() || n.writes.down() }

// redirects are a cluster node's replies for a key that it does not serve.
var redirects = []string{"MOVED ", "ASK "}

// request is one command for each of some ids.
type request[K ID] struct {
	writes bool
	queue  func(redis.Pipeliner, K) *redis.Cmd
}

func (r request[K]) sendTo(ctx context.Context, n *node, ids []K) (map[K]*redis.Cmd, error) {
	via := n.reads
	if r.writes {
		if n.reads.down() {
			return nil, errDown
		}
		via = n.writes
	}
	replies := make(map[K]*redis.Cmd, len(ids))
	err := via.send(ctx, func(pipe redis.Pipeliner) {
		for _, id := range ids {
			replies[id] = r.queue(pipe, id)
		}
	})
	if err != nil {
		return nil, err
	}
	return replies, nil
}

// send returns the replies that came.
//
// It asks a cluster's nodes directly and in parallel, because the cluster's
// client would hold up a whole batch for one dead node. Only the commands that
// a node redirects go through that client.
func (c *cache[K]) send(ctx context.Context, ids []K, r request[K]) map[K]*redis.Cmd {
	var (
		replies = make(map[K]*redis.Cmd, len(ids))
		mu      sync.Mutex
		sends   sync.WaitGroup
	)
	if c.cluster != nil && len(ids) > 0 {
		for n, share := range c.groupByNode(ctx, ids) {
			sends.Go(func() {
				got, err := r.sendTo(ctx, n, share)
				if err != nil && !errors.Is(err, errDown) && ctx.Err() == nil {
					c.cluster.ReloadState(ctx) // a replica may have taken over
				}
				mu.Lock()
				defer mu.Unlock()
				maps.Copy(replies, got)
			})
		}
		sends.Wait()
		ids = nil
		for id, reply := range replies {
			if hasPrefix(reply.Err(), redirects) {
				ids = append(ids, id)
				delete(replies, id)
			}
		}
	}
	if len(ids) > 0 {
		got, _ := r.sendTo(ctx, c.viaClient, ids)
		maps.Copy(replies, got)
	}
	return replies
}

// groupByNode groups ids by their node, and leaves out those that have none.
func (c *cache[K]) groupByNode(ctx context.Context, ids []K) map[*node][]K {
	if c.cluster == nil || len(ids) == 0 {
		return map[*node][]K{c.viaClient: ids}
	}
	groups := map[*node][]K{}
	ids = slices.Clone(ids) // the call may outlive a caller who reuses them
	// This asks the network until the client has first learnt the layout.
	err := c.layout.call(ctx, func(ctx context.Context) error {
		for _, id := range ids {
			master, err := c.cluster.MasterForKey(ctx, c.key(id))
			if err == nil {
				n := c.nodeOf(master)
				groups[n] = append(groups[n], id)
			} else if !errors.Is(err, redis.ErrClusterTopologyUnhealthy) {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil
	}
	return groups
}

func (c *cache[K]) nodeOf(master *redis.Client) *node {
	addr := master.Options().Addr
	if n, known := c.nodes.Load(addr); known && n.(*node).reads.client == master {
		return n.(*node)
	}
	n := newNode(master, "cache "+addr, c.config, redirects...)
	c.nodes.Store(addr, n)
	return n
}

// splitByHealth separates the ids whose nodes were working when last tried.
func (c *cache[K]) splitByHealth(ctx context.Context, ids []K) (up, down []K) {
	working := map[K]bool{}
	for n, share := range c.groupByNode(ctx, ids) {
		for _, id := range share {
			working[id] = !n.down()
		}
	}
	for _, id := range ids {
		if working[id] {
			up = append(up, id)
		} else {
			down = append(down, id)
		}
	}
	return up, down
}
