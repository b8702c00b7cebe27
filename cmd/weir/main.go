// Command weir serves Bloom and cuckoo filters over the Redis protocol.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"
)

func main() {
	syscall.Umask(0o077) // filters tell which ids exist, so all that weir creates is private
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := app().Run(ctx, os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "weir:", err)
		os.Exit(1)
	}
}

func app() *cli.Command {
	return &cli.Command{
		Name:    "weir",
		Usage:   "Bloom and cuckoo filters over the Redis protocol",
		Version: version(),
		Commands: []*cli.Command{
			serveCommand(), rebuildCommand(), statusCommand(), sizeCommand(), migrateCommand(),
			backupCommand(), restoreCommand(), checkCommand(),
		},
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return strings.Trim(info.Main.Version, "()")
	}
	return "devel"
}

// env names a flag's environment variable.
func env(flag string) cli.ValueSourceChain {
	return cli.EnvVars("WEIR_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_")))
}

func textFlag(name, value, usage string) *cli.StringFlag {
	return &cli.StringFlag{Name: name, Value: value, Usage: usage, Sources: env(name)}
}

// choiceFlag takes one of two words in any letter case, and the first by default.
func choiceFlag(name, first, second, usage string) *cli.StringFlag {
	flag := textFlag(name, first, usage)
	flag.Validator = func(value string) error {
		if !strings.EqualFold(value, first) && !strings.EqualFold(value, second) {
			return fmt.Errorf("want %s or %s", first, second)
		}
		return nil
	}
	return flag
}
