package local

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"
)

// otherShards reaches the rest of a cluster, once the server has said that the key is on another shard.
type otherShards struct {
	mu     sync.Mutex
	client *redis.ClusterClient // or nil
	closed bool
}

// through returns the client, which starts from address if it is new. It is nil after close.
func (o *otherShards) through(address string, options *redis.Options) *redis.ClusterClient {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.client == nil && !o.closed {
		secure := options.TLSConfig.Clone()
		if secure != nil {
			secure.ServerName = "" // each node's own
		}
		o.client = redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: []string{address}, Username: options.Username, Password: options.Password, TLSConfig: secure,
			ReadTimeout: options.ReadTimeout, ContextTimeoutEnabled: true,
		})
	}
	return o.client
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
	cluster := f.others.through(address, &f.options)
	if cluster == nil {
		return nil, ErrClosed
	}
	return cluster.BFMExists(ctx, f.key, items...).Result()
}
