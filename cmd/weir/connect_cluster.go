package main

import (
	"context"
	"errors"
	"net"

	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/internal/redisinfo"
)

// maxRedirects allows for a move that the file does not show yet, and a member that is cut off.
const maxRedirects = 4

// connectBeside reaches another node of the entry's cluster, with the credentials for --url.
func connectBeside(ctx context.Context, cmd *cli.Command, entry *redis.Client, address string) (*redis.Client, error) {
	options, err := connectOptions(cmd, "url")
	if err != nil {
		return nil, err
	}
	options.Network, options.Addr = "tcp", address
	options.TLSConfig, err = redisinfo.ClusterTLS(ctx, entry)
	if err == nil && options.TLSConfig != nil {
		options.TLSConfig.ServerName, _, _ = net.SplitHostPort(address)
		err = loadClientTLS(options.TLSConfig, cmd.String("cacert"), cmd.String("client-cert"), cmd.String("client-key"))
	}
	if err != nil {
		return nil, err
	}
	return dial(ctx, options)
}

// connectForKey reaches the server at --url or, in a cluster, the one that serves the key.
func connectForKey(ctx context.Context, cmd *cli.Command, key string) (*redis.Client, error) {
	client, err := connect(ctx, cmd, "url")
	for redirects := 0; err == nil && redirects < maxRedirects; redirects++ {
		address, moved := redis.IsMovedError(client.Type(ctx, key).Err())
		if !moved {
			break
		}
		entry := client
		client, err = connectBeside(ctx, cmd, entry, address)
		_ = entry.Close()
	}
	return client, err
}

// wholeCluster returns a client for every shard if the server is a weir with --cluster, and otherwise the one given.
func wholeCluster(ctx context.Context, client *redis.Client) (redis.UniversalClient, error) {
	info, err := redisinfo.Read(ctx, client)
	if _, isWeir := info["weir_version"]; err != nil || !isWeir || !info.IsCluster() {
		return client, nil // whoever uses the client meets the same error
	}
	o := client.Options()
	if o.Network != "tcp" {
		return nil, errors.New("a cluster must be reached over TCP")
	}
	secure, err := redisinfo.ClusterTLS(ctx, client)
	if err != nil {
		return nil, err
	}
	return redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{o.Addr}, Username: o.Username, Password: o.Password, TLSConfig: secure,
		Protocol: o.Protocol, ReadTimeout: -1, ContextTimeoutEnabled: true,
	}), nil
}
