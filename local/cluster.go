package local

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/redisinfo"
)

// otherShards reaches the rest of a cluster, once the server has said that the key is on another shard.
type otherShards struct {
	mu     sync.Mutex
	client *redis.ClusterClient // or nil
	closed bool
}

// through returns the client, which starts from address if it is new. The entry is the server that gave that address.
func (o *otherShards) through(ctx context.Context, entry *redis.Client, address string, options *redis.Options) (*redis.ClusterClient, error) {
	o.mu.Lock()
	client := o.client
	o.mu.Unlock()
	if client != nil {
		return client, nil
	}
	secure, err := redisinfo.ClusterTLS(ctx, entry)
	if err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return nil, ErrClosed
	}
	if o.client == nil {
		o.client = redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: []string{address}, Username: options.Username, Password: options.Password, TLSConfig: secure,
			ReadTimeout: options.ReadTimeout, ContextTimeoutEnabled: true,
		})
	}
	return o.client, nil
}

func (o *otherShards) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.client != nil && !o.closed {
		_ = o.client.Close() // it holds nothing that could be lost
	}
	o.closed = true
}

// lookUp always asks the server that was opened first, as the key's slot may have come back to it.
// BF.MEXISTS takes a filter of any kind.
func (f *Filter) lookUp(ctx context.Context, items []any) ([]bool, error) {
	answers, err := f.socket.BFMExists(ctx, f.key, items...).Result()
	address, moved := redis.IsMovedError(err)
	if !moved {
		return answers, err
	}
	cluster, err := f.others.through(ctx, f.socket, address, &f.options)
	if err != nil {
		return nil, err
	}
	return cluster.BFMExists(ctx, f.key, items...).Result()
}
