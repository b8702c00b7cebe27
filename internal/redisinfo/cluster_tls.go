package redisinfo

import (
	"context"
	"crypto/tls"
	"slices"

	"github.com/redis/go-redis/v9"
)

// ClusterTLS returns a new configuration for reaching any node of the entry's cluster, or nil if they do not speak TLS.
// A Unix socket is plain either way, so there the node is asked. Otherwise a password would cross the network in the clear.
func ClusterTLS(ctx context.Context, entry *redis.Client) (*tls.Config, error) {
	options := entry.Options()
	secure := options.TLSConfig.Clone()
	if secure != nil {
		secure.ServerName = "" // each node's own
	}
	if secure != nil || options.Network != "unix" {
		return secure, nil
	}
	shards, err := entry.ClusterShards(ctx).Result()
	for _, shard := range shards {
		if slices.ContainsFunc(shard.Nodes, func(node redis.Node) bool { return node.TLSPort != 0 }) {
			secure = &tls.Config{MinVersion: tls.VersionTLS12}
		}
	}
	return secure, err
}
