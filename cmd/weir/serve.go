package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/server"
	"github.com/weir/weir/server/schedule"
)

func serveCommand() *cli.Command {
	decimal := cli.IntegerConfig{Base: 10}
	return &cli.Command{
		Name:  "serve",
		Usage: "run the server",
		Flags: append([]cli.Flag{
			&cli.Uint16Flag{Name: "port", Value: 6390, Usage: "TCP `PORT`; 0 picks a free one", Sources: env("port"), Config: decimal},
			textFlag("bind", "127.0.0.1", "`ADDRESSES` to listen on, separated by commas or spaces"),
			textFlag("unixsocket", "", "also listen on a Unix socket at `PATH`"),
			textFlag("dir", "weir-data", "`DIRECTORY` for the data"),
			textFlag("maxmemory", "", "most memory for filters, a `SIZE` such as 2gb (default: about 70% of the machine's or container's)"),
			textFlag("maxmemory-clients", "", "most memory for all connections' buffers, a `SIZE` (default: an eighth of the machine's, from 96mb to 1gb)"),
			choiceFlag("appendfsync", "always", "everysec", "`WHEN` to fsync: always, before each reply, or everysec"),
			textFlag("metrics-addr", "", "serve Prometheus metrics, /healthz and /readyz at `HOST:PORT`"),
			&cli.Uint32Flag{Name: "maxclients", Value: 20000, Usage: "most connections at once, a `NUMBER`; lowered to fit the limit on open files", Sources: env("maxclients"), Config: decimal},
		}, slices.Concat(declarationFlags(), accessFlags(), groupFlags(), clusterFlags())...),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			config, err := serveConfig(cmd)
			if err != nil {
				return err
			}
			return server.Run(ctx, config)
		},
	}
}

func serveConfig(cmd *cli.Command) (server.Config, error) {
	config := server.Config{
		Dir:         cmd.String("dir"),
		Bind:        addressList(cmd.String("bind")),
		Port:        int(cmd.Uint16("port")),
		UnixSocket:  cmd.String("unixsocket"),
		MaxClients:  int(cmd.Uint32("maxclients")),
		EverySecond: strings.EqualFold(cmd.String("appendfsync"), "everysec"),
		MetricsAddr: cmd.String("metrics-addr"),
		Version:     version(),
		Logger:      slog.New(slog.NewTextHandler(cmd.Root().ErrWriter, nil)),
	}
	err := configureAccess(cmd, &config)
	switch {
	case err != nil:
	case cmd.Args().Present():
		err = errors.New("serve takes only flags; see weir serve --help")
	case config.MaxClients == 0:
		err = errors.New("--maxclients must be at least 1")
	case config.Dir == "":
		err = errors.New("--dir is empty")
	case len(config.Bind) == 0 && config.UnixSocket == "":
		err = errors.New("nothing to listen on: give --bind or --unixsocket")
	default:
		err = errors.Join(
			setSize(&config.MaxMemory, cmd, "maxmemory", memory.DefaultLimit),
			setSize(&config.MaxClientMemory, cmd, "maxmemory-clients", defaultClientMemory))
	}
	if err == nil {
		err = configureGroup(cmd, &config)
	}
	if err == nil {
		err = configureCluster(cmd, &config)
	}
	declared := func() ([]schedule.Filter, error) { return declaredFilters(cmd, config.Password, config.ReadPassword) }
	if err == nil {
		config.Filters, err = declared()
	}
	if cmd.String("config") != "" {
		config.Reread = declared
	}
	return config, err
}

func addressList(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

func setSize(field *int64, cmd *cli.Command, flag string, byDefault func() (int64, error)) (err error) {
	text := cmd.String(flag)
	if text == "" {
		*field, err = byDefault()
		return err
	}
	*field, err = memory.ParseSize(text)
	if err != nil {
		return fmt.Errorf("--%s: %w", flag, err)
	}
	return nil
}

// The least lets a million short items through in one command.
func defaultClientMemory() (int64, error) {
	available, err := memory.Available()
	return min(max(available/8, 96<<20), 1<<30), err
}
