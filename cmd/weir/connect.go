package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v3"
)

// connectFlags say how a subcommand reaches weir.
func connectFlags() []cli.Flag {
	return []cli.Flag{
		textFlag("url", "redis://127.0.0.1:6390", "weir's `URL`: redis://[:PASSWORD@]HOST:PORT[/DB], rediss:// for TLS, or unix://PATH"),
	}
}

// connect reaches the server whose URL is in the given flag. Commands have no
// time limit but ctx's deadline, as some take minutes.
func connect(ctx context.Context, cmd *cli.Command, flag string) (*redis.Client, error) {
	options, err := redis.ParseURL(cmd.String(flag))
	if _, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		return nil, fmt.Errorf("--%s is not a URL; percent-encode any special characters in its password", flag)
	} else if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	options.ReadTimeout, options.ContextTimeoutEnabled = -1, true
	client := redis.NewClient(options)
	if err := client.Ping(ctx).Err(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use the server at %s: %w", options.Addr, err), client.Close())
	}
	return client, nil
}
