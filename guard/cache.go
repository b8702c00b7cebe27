package guard

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// A row is cached as a hash of "value", "fresh-until" (Unix milliseconds) and
// a field for each load in progress: its claim, named by its token. Claims
// deliver this race:
//
//  1. A reader claims the key and loads the old row.
//  2. A writer commits the new row and deletes the key, claims and all.
//  3. The reader's claim is gone, so it stores nothing.
//
// An eviction or a flush also takes the claim, so neither lets the old row in.
// Each script touches one key, which lets a cluster take a batch as one
// pipeline to each node. They are sent whole, as NOSCRIPT costs a round trip.
const (
	claimScript = `local entry = redis.call('HMGET', KEYS[1], 'value', 'fresh-until')
redis.call('HSET', KEYS[1], ARGV[1], '')
if not entry[1] then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return {entry[1] or '', entry[2] or ''}`

	fillScript = `if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then return 0 end
redis.call('DEL', KEYS[1])
redis.call('HSET', KEYS[1], 'value', ARGV[2], 'fresh-until', ARGV[3])
return redis.call('PEXPIRE', KEYS[1], ARGV[4])`

	// A stale value whose refresh failed counts as fresh for a moment, or each read would try the database again.
	failScript = `if redis.call('HDEL', KEYS[1], ARGV[1]) == 0 or redis.call('HEXISTS', KEYS[1], 'value') == 0 then return 0 end
return redis.call('HSET', KEYS[1], 'fresh-until', ARGV[2])`
)

// entry is a cached row.
type entry struct {
	encoded []byte
	fresh   bool
}

// cache is the application's Redis. A read that fails counts as a miss.
type cache[K ID] struct {
	config    Config
	viaClient *node // the whole cache, through the application's own client

	cluster *redis.ClusterClient // or nil
	layout  *breaker
	nodes   sync.Map // by address
}

func newCache[K ID](config Config) *cache[K] {
	cluster, _ := config.Cache.(*redis.ClusterClient)
	return &cache[K]{
		config: config, viaClient: newNode(config.Cache, "cache", config),
		cluster: cluster, layout: newBreaker(config.Cache, "cache layout", config),
	}
}

func (c *cache[K]) key(id K) string { return c.config.Prefix + formatID(id) }

func (c *cache[K]) read(ctx context.Context, ids []K) map[K]entry {
	return parseEntries(c.send(ctx, ids, request[K]{queue: func(pipe redis.Pipeliner, id K) *redis.Cmd {
		return pipe.Do(ctx, "hmget", c.key(id), "value", "fresh-until")
	}}))
}

// claim is a read that also lets the token store ids, for a time. Only those
// in claimed may be stored, as an unanswered claim could arrive after its load.
func (c *cache[K]) claim(ctx context.Context, token string, ids []K, lasting time.Duration) (_ map[K]entry, claimed []K) {
	replies := c.send(ctx, ids, request[K]{writes: true, queue: func(pipe redis.Pipeliner, id K) *redis.Cmd {
		return pipe.Eval(ctx, claimScript, []string{c.key(id)}, token, lasting.Milliseconds())
	}})
	return parseEntries(replies), slices.Collect(maps.Keys(replies))
}

func parseEntries[K ID](replies map[K]*redis.Cmd) map[K]entry {
	entries, now := make(map[K]entry, len(replies)), time.Now().UnixMilli()
	for id, reply := range replies {
		if fields, _ := reply.Slice(); len(fields) == 2 {
			value, _ := fields[0].(string)
			until, _ := fields[1].(string)
			if freshUntil, err := strconv.ParseInt(until, 10, 64); err == nil {
				entries[id] = entry{[]byte(value), now < freshUntil}
			}
		}
	}
	return entries
}

// store ends a token's claims on ids. A failure costs only another load.
func (c *cache[K]) store(ctx context.Context, token string, ids []K, results map[K]result) {
	c.send(ctx, ids, request[K]{writes: true, queue: func(pipe redis.Pipeliner, id K) *redis.Cmd {
		switch key, r := c.key(id), results[id]; {
		case r.missing():
			return pipe.Do(ctx, "del", key)
		case r.err != nil:
			return pipe.Eval(ctx, failScript, []string{key}, token, time.Now().Add(recheckInterval).UnixMilli())
		case r.cached:
			return pipe.Do(ctx, "hdel", key, token)
		default:
			fresh := c.config.TTL - rand.N(c.config.TTL/4)
			return pipe.Eval(ctx, fillScript, []string{key}, token, r.encoded, time.Now().Add(fresh).UnixMilli(), (fresh + c.config.Stale).Milliseconds())
		}
	}})
}

// evict bypasses the circuit breaker: it must be tried, and its failure known.
func (c *cache[K]) evict(ctx context.Context, ids []K) error {
	pipe := c.config.Cache.Pipeline()
	for _, id := range ids {
		pipe.Del(ctx, c.key(id))
	}
	_, err := pipe.Exec(ctx)
	return err
}
