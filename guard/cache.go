package guard

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// A row is cached as a hash of "value", "fresh-until" (Unix milliseconds) and
// a field for each load in progress: its claim, named by its token. Claims
// settle this race:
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

// cache is the application's Redis. When it fails, it seems empty.
type cache[K ID] struct {
	reads, writes *link // apart, as a full cache refuses only writes
	prefix        string
	ttl, stale    time.Duration
}

func newCache[K ID](config Config) *cache[K] {
	return &cache[K]{
		reads:  newLink(config.Cache, "cache", config),
		writes: newLink(config.Cache, "cache writes", config),
		prefix: config.Prefix, ttl: config.TTL, stale: config.Stale,
	}
}

func (c *cache[K]) key(id K) string { return c.prefix + text(id) }

func (c *cache[K]) down() bool { return c.reads.down() || c.writes.down() }

func (c *cache[K]) read(ctx context.Context, ids []K) map[K]entry {
	entries, _ := c.fetch(ctx, c.reads, ids, func(pipe redis.Pipeliner, key string) func() ([]any, error) {
		return pipe.HMGet(ctx, key, "value", "fresh-until").Result
	})
	return entries
}

// claim is a read that also lets the token store these ids, for a time.
func (c *cache[K]) claim(ctx context.Context, token string, ids []K, lasting time.Duration) (_ map[K]entry, claimed bool) {
	if c.reads.down() {
		return nil, false
	}
	return c.fetch(ctx, c.writes, ids, func(pipe redis.Pipeliner, key string) func() ([]any, error) {
		return pipe.Eval(ctx, claimScript, []string{key}, token, lasting.Milliseconds()).Slice
	})
}

func (c *cache[K]) fetch(ctx context.Context, via *link, ids []K, ask func(redis.Pipeliner, string) func() ([]any, error)) (map[K]entry, bool) {
	replies := make([]func() ([]any, error), len(ids))
	err := via.send(ctx, func(pipe redis.Pipeliner) {
		for i, id := range ids {
			replies[i] = ask(pipe, c.key(id))
		}
	})
	if err != nil {
		return nil, false
	}
	entries := map[K]entry{}
	for i, reply := range replies {
		if fields, _ := reply(); len(fields) == 2 {
			value, _ := fields[0].(string)
			until, _ := fields[1].(string)
			if freshUntil, err := strconv.ParseInt(until, 10, 64); err == nil {
				entries[ids[i]] = entry{[]byte(value), time.Now().UnixMilli() < freshUntil}
			}
		}
	}
	return entries, true
}

// store ends a token's claims. A failure costs only another load.
func (c *cache[K]) store(ctx context.Context, token string, results map[K]result) {
	_ = c.writes.send(ctx, func(pipe redis.Pipeliner) {
		for id, r := range results {
			switch key := c.key(id); {
			case r.missing():
				pipe.Del(ctx, key)
			case r.err != nil:
				pipe.Eval(ctx, failScript, []string{key}, token, time.Now().Add(recheckInterval).UnixMilli())
			case r.cached:
				pipe.HDel(ctx, key, token)
			default:
				fresh := c.ttl - rand.N(c.ttl/4)
				pipe.Eval(ctx, fillScript, []string{key}, token, r.encoded, time.Now().Add(fresh).UnixMilli(), (fresh + c.stale).Milliseconds())
			}
		}
	})
}

// evict goes round the circuit breaker: it must be tried, and its failure known.
func (c *cache[K]) evict(ctx context.Context, ids []K) error {
	pipe := c.writes.client.Pipeline()
	for _, id := range ids {
		pipe.Del(ctx, c.key(id))
	}
	_, err := pipe.Exec(ctx)
	return err
}
