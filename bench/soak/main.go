//go:build linux

// Command soak puts a real weir under heavy and awkward loads, and prints a
// Markdown table of its peak memory and disk against their bounds.
//
//	go run ./bench/soak
//	go run ./bench/soak --shrink 20 --duration 1m
//
// It fails if a bound is missed, or if an acknowledged item reads as absent.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/weir/weir/bench/rig"
	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/testing/launch"
)

func main() { rig.Main(command()) }

func command() *cli.Command {
	return &cli.Command{
		Name:  "soak",
		Usage: "check weir's memory and disk under load",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "scenarios", Usage: "run those of bloom, cuckoo, billion, soak, idle and deaf that match `REGEXP`"},
			&cli.Uint64Flag{Name: "shrink", Usage: "divide every count by `N`, for a quick look", Value: 1},
			&cli.DurationFlag{Name: "duration", Usage: "length of the soak", Value: 20 * time.Minute},
			&cli.FloatFlag{Name: "cpu", Usage: "the `SHARE` of a core that the soak may use, client included", Value: 0.25},
			&cli.DurationFlag{Name: "timeout", Usage: "most time for a scenario, beyond the soak's length", Value: 30 * time.Minute},
			&cli.StringFlag{Name: "maxmemory", Usage: "weir's limit, a `SIZE`", Value: "2gb"},
			&cli.StringFlag{Name: "cgroup", Usage: "also have systemd-run put weir in a cgroup limited to `SIZE`"},
			&cli.StringFlag{Name: "weir", Usage: "`PATH` of weir, instead of building it"},
			&cli.StringFlag{Name: "dir", Usage: "`DIR` for the data, on a real disk", Value: os.TempDir()},
		},
		Action: run,
	}
}

func run(ctx context.Context, cmd *cli.Command) error {
	p := plan{shrink: cmd.Uint64("shrink"), duration: cmd.Duration("duration"), cpu: cmd.Float("cpu"), timeout: cmd.Duration("timeout")}
	wanted, err := regexp.Compile(cmd.String("scenarios"))
	switch {
	case err != nil:
		return err
	case cmd.Args().Present():
		return errors.New("choose scenarios with --scenarios")
	case p.shrink == 0 || !(p.cpu > 0) || p.timeout <= 0:
		return errors.New("--shrink, --cpu and --timeout must be positive")
	case p.duration < 10*time.Second || p.duration > 24*time.Hour:
		return errors.New("--duration must be from 10s to 24h")
	}
	scenarios := slices.DeleteFunc(p.scenarios(), func(s scenario) bool { return !wanted.MatchString(s.name) })
	if len(scenarios) == 0 {
		return fmt.Errorf("no scenario matches %q", wanted)
	}
	dir, err := os.MkdirTemp(cmd.String("dir"), "weir-soak-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	options, err := serverOptions(cmd, dir)
	if err != nil {
		return err
	}
	var rows []row
	for _, s := range scenarios {
		if ctx.Err() == nil {
			fmt.Fprintln(cmd.ErrWriter, "running:", s.title)
			rows = append(rows, s.try(ctx, p, options)...)
		}
	}
	report(cmd.Writer, rows)
	if slices.ContainsFunc(rows, func(r row) bool { return len(r.faults()) > 0 }) {
		return errors.New("not every bound was met")
	}
	return ctx.Err()
}

func serverOptions(cmd *cli.Command, dir string) (launch.Options, error) {
	options := launch.Options{Program: cmd.String("weir"), Args: []string{"--maxmemory", cmd.String("maxmemory")}, TempDir: dir}
	if size := cmd.String("cgroup"); size != "" {
		limit, err := memory.ParseLimit(size)
		if err != nil {
			return options, fmt.Errorf("--cgroup: %w", err)
		}
		manager := "--user"
		if os.Geteuid() == 0 {
			manager = "--system"
		}
		options.Wrapper = []string{"systemd-run", manager, "--scope", "--collect", "--property=MemorySwapMax=0", fmt.Sprint("--property=MemoryMax=", limit)}
	}
	if options.Program != "" {
		return options, nil
	}
	options.Program = filepath.Join(dir, "weir")
	return options, launch.Build(launch.WeirPackage, options.Program)
}
