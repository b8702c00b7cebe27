package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/server"
)

func clusterFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "cluster", Usage: "speak the client protocol of Redis Cluster", Sources: env("cluster")},
		textFlag("shard", "", "`NAME` of this node's [[shard]] in --config, if that divides the slots"),
		textFlag("cluster-advertise", "", "`HOST:PORT` at which clients reach this node (default: --bind and --port, with the host's name for every address)"),
	}
}

func configureCluster(cmd *cli.Command, config *server.Config) (err error) {
	options := &cluster.Options{Shard: cmd.String("shard"), Address: cmd.String("cluster-advertise")}
	switch {
	case cmd.Bool("cluster") && len(config.Bind) == 0:
		return errors.New("--cluster needs --bind, as its clients use TCP")
	case cmd.Bool("cluster"):
		config.Cluster = options
	case options.Shard+options.Address != "":
		return errors.New("--shard and --cluster-advertise need --cluster")
	}
	if err := cluster.CheckAddress(options.Address); options.Address != "" && err != nil {
		return fmt.Errorf("--cluster-advertise: %w", err)
	}
	if path := cmd.String("config"); path != "" {
		config.RereadLayout = func() (*cluster.Layout, error) { return cluster.Load(path) }
		options.Layout, err = config.RereadLayout()
	}
	if err != nil {
		return err
	}
	return cluster.CheckLayout(options.Layout, options.Shard)
}
