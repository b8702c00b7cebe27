//go:build linux

// Command bench runs weir, RedisBloom and a plain Go server side by side, and
// prints a Markdown table of their speeds against weir's targets.
//
//	go run ./bench --redisbloom /path/to/redisbloom.so
//
// With --wide it runs a second table, of the less common ways to use weir.
// With --against it runs both tables against another weir, and needs no RedisBloom:
//
//	go run ./bench --against "$(.ci/build-released)"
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
			&cli.StringFlag{Name: "against", Usage: "compare with the weir at `PATH`, in the rows of both tables"},
			&cli.BoolFlag{Name: "wide", Usage: "run the wide table in place of the main one"},
			&cli.StringFlag{Name: "only", Usage: "run only `SERVER`: weir, RedisBloom or baseline", Validator: isContender},
			&cli.StringFlag{Name: "chart", Usage: "draw the ratios to RedisBloom in an SVG `FILE`"},
			&cli.StringFlag{Name: "rows", Usage: "run only the rows whose names match `REGEXP`"},
			&cli.Uint64Flag{Name: "runs", Usage: "runs of each server in a row", DefaultText: "3, or up to 9 with --against", Validator: positive[uint64]},
			&cli.DurationFlag{Name: "duration", Usage: "length of a run", DefaultText: "1s, 400ms with --wide, or 200ms with --against", Validator: positive[time.Duration]},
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

// planFrom returns the plan that the flags ask for, and its rows.
func planFrom(cmd *cli.Command) (plan, []*row) {
	p := plan{
		runs: 3, duration: time.Second,
		shrink: cmd.Uint64("shrink"), only: rig.Contender(cmd.String("only")), otherWeir: cmd.String("against"),
	}
	rows := p.rows()
	if p.otherWeir != "" {
		p.runs, p.duration, rows = 9, 200*time.Millisecond, append(rows, p.wideRows()...)
	}
	if cmd.Bool("wide") {
		p.duration, rows = min(p.duration, 400*time.Millisecond), p.wideRows()
	}
	p.runs, p.duration = cmp.Or(cmd.Uint64("runs"), p.runs), cmp.Or(cmd.Duration("duration"), p.duration)
	return p, rows
}

func compare(ctx context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() {
		return fmt.Errorf("unexpected argument %q", cmd.Args().First())
	}
	if cmd.IsSet("against") && (cmd.IsSet("only") || cmd.IsSet("chart")) {
		return errors.New("--against cannot be used with --only or --chart")
	}
	wanted, err := regexp.Compile(cmd.String("rows"))
	if err != nil {
		return err
	}
	plan, rows := planFrom(cmd)
	rows = slices.DeleteFunc(rows, func(r *row) bool { return !wanted.MatchString(r.name) || len(plan.sides(r)) == 0 })
	if len(rows) == 0 {
		return fmt.Errorf("no row matches %q", wanted)
	}
	servers, err := rig.New(rig.ConfigFrom(cmd, cmd.String("weir")))
	if err != nil {
		return err
	}
	defer servers.Close()
	session := session{plan: plan, rig: servers, out: rig.TableFrom(cmd), shared: map[build]*subject{}}
	if plan.otherWeir != "" {
		printHeadingAgainst(cmd.Writer, servers, plan)
		return session.measureAll(ctx, rows)
	}
	machine, err := servers.Describe(ctx)
	if err != nil {
		return err
	}
	printHeading(session.out, machine, plan)
	err = session.measureAll(ctx, rows)
	printNotes(cmd.Writer)
	if path := cmd.String("chart"); path != "" {
		err = errors.Join(err, os.WriteFile(path, chart(rows), 0o644))
	}
	return err
}
