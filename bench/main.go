//go:build linux

// Command bench runs weir, RedisBloom and a plain Go server side by side, and
// prints a Markdown table of their speeds against weir's targets.
//
//	go run ./bench --redisbloom /path/to/redisbloom.so
//
// With --wide it runs a second table, of the less common ways to use weir.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/weir/weir/bench/rig"
)

func main() { rig.Main(command()) }

func command() *cli.Command {
	return &cli.Command{
		Name:  "bench",
		Usage: "compare weir with RedisBloom and a plain Go server",
		Flags: rig.Flags(
			&cli.StringFlag{Name: "weir", Usage: "`PATH` of weir, instead of building it"},
			&cli.BoolFlag{Name: "wide", Usage: "run the wide table in place of the main one"},
			&cli.StringFlag{Name: "only", Usage: "run only `SERVER`: weir, RedisBloom or baseline", Validator: isContender},
			&cli.StringFlag{Name: "chart", Usage: "draw the ratios to RedisBloom in an SVG `FILE`"},
			&cli.StringFlag{Name: "rows", Usage: "run only the rows whose names match `REGEXP`"},
			&cli.Uint64Flag{Name: "runs", Usage: "runs of each server in a row", Value: 3, Validator: positive[uint64]},
			&cli.DurationFlag{Name: "duration", Usage: "length of a run", DefaultText: "1s, or 400ms with --wide", Validator: positive[time.Duration]},
			&cli.Uint64Flag{Name: "shrink", Usage: "divide every size by `N`, for a quick look", Value: 1, Validator: positive[uint64]},
		),
		Action: compare,
	}
}

func positive[T uint64 | time.Duration](value T) error {
	if value <= 0 {
		return errors.New("must be positive")
	}
	return nil
}

func isContender(name string) error {
	if !slices.Contains([]rig.Contender{rig.Weir, rig.RedisBloom, rig.Baseline}, rig.Contender(name)) {
		return errors.New("must be weir, RedisBloom or baseline")
	}
	return nil
}

func newRig(cmd *cli.Command) (*rig.Rig, error) {
	return rig.New(rig.ConfigFrom(cmd, cmd.String("weir")))
}

func compare(ctx context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() {
		return fmt.Errorf("unexpected argument %q", cmd.Args().First())
	}
	wanted, err := regexp.Compile(cmd.String("rows"))
	if err != nil {
		return err
	}
	table, duration := plan.rows, time.Second
	if cmd.Bool("wide") {
		table, duration = plan.wideRows, 400*time.Millisecond
	}
	plan := plan{
		runs: cmd.Uint64("runs"), duration: cmp.Or(cmd.Duration("duration"), duration),
		shrink: cmd.Uint64("shrink"), only: rig.Contender(cmd.String("only")),
	}
	rows := slices.DeleteFunc(table(plan), func(r *row) bool { return !wanted.MatchString(r.name) || len(plan.sides(r)) == 0 })
	if len(rows) == 0 {
		return fmt.Errorf("no row matches %q", wanted)
	}
	stage, err := newRig(cmd)
	if err != nil {
		return err
	}
	defer stage.Close()
	machine, err := stage.Describe(ctx)
	if err != nil {
		return err
	}
	session := session{plan: plan, rig: stage, out: cmd.Writer, shared: map[rig.Contender]*subject{}}
	printHeading(cmd.Writer, machine, plan)
	err = session.measureAll(ctx, rows)
	printNotes(cmd.Writer)
	if path := cmd.String("chart"); path != "" {
		err = errors.Join(err, os.WriteFile(path, chart(rows), 0o644))
	}
	return err
}
