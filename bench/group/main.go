//go:build linux

// Command group measures what replication costs, and prints Markdown tables against weir's targets.
//
//	go run ./bench/group --redisbloom /path/to/redisbloom.so
//
// Every node is a process on this machine. The one being measured has a core,
// and the rest share another with the client.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/bench/rig"
)

func main() {
	rig.Main(&cli.Command{
		Name:  "group",
		Usage: "measure a group against a lone server and against Redis with replicas",
		Flags: rig.Flags(
			&cli.StringFlag{Name: "weir", Usage: "`PATH` of the weir to measure", DefaultText: "built from source"},
			&cli.StringSliceFlag{Name: "parts", Usage: "`PARTS` to run", Value: []string{"lookups", "distance", "writes", "holders", "failover", "join", "sidecars"}},
			&cli.IntFlag{Name: "runs", Usage: "`N` alternating runs for each figure", Value: 5},
			&cli.DurationFlag{Name: "time", Usage: "`LENGTH` of a run", Value: time.Second},
		),
		Action: run,
	})
}

type bench struct {
	rig    *rig.Rig
	runs   int
	length time.Duration
	out    rig.Table
}

func run(ctx context.Context, cmd *cli.Command) (err error) {
	if err := os.Setenv("WEIR_GROUP_SECRET", rand.Text()); err != nil {
		return err
	}
	b := bench{runs: max(1, cmd.Int("runs")), length: cmd.Duration("time"), out: rig.TableFrom(cmd)}
	b.rig, err = rig.New(rig.ConfigFrom(cmd, cmd.String("weir")))
	if err != nil {
		return err
	}
	defer b.rig.Close()
	machine, err := b.rig.Describe(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(b.out, machine)
	parts := map[string]func(context.Context) error{
		"lookups": b.lookups, "distance": b.distance, "writes": b.writes, "holders": b.holders,
		"failover": b.failover, "join": b.join, "sidecars": b.sidecars,
	}
	for _, name := range cmd.StringSlice("parts") {
		if parts[name] == nil {
			return fmt.Errorf("there is no part %q", name)
		}
		if err := parts[name](ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		for _, server := range b.rig.Servers() {
			if err := b.rig.Stop(server); err != nil {
				return err
			}
		}
	}
	return nil
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func rate(perSecond float64) string {
	value, prefix := humanize.ComputeSI(perSecond)
	return fmt.Sprintf("%.3g%s/s", value, prefix)
}

func millis(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1e3) }
