//go:build linux

package rig

import (
	"os"

	"github.com/urfave/cli/v3"
)

// Flags returns those that [ConfigFrom] reads, and then a command's own.
func Flags(own ...cli.Flag) []cli.Flag {
	return append([]cli.Flag{
		&cli.StringFlag{Name: "redisbloom", Usage: "`PATH` of the RedisBloom module"},
		&cli.StringFlag{Name: "redis-server", Usage: "`PATH` of redis-server", Value: "redis-server"},
		&cli.StringFlag{Name: "dir", Usage: "`DIR` for the servers' data, on a real disk", Value: os.TempDir()},
		NoTargetsFlag(),
	}, own...)
}

// ConfigFrom is what a command was told, for the weir at that path.
func ConfigFrom(cmd *cli.Command, weir string) Config {
	return Config{Weir: weir, RedisServer: cmd.String("redis-server"), RedisBloom: cmd.String("redisbloom"), TempDir: cmd.String("dir")}
}
