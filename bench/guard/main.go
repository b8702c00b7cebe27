// Command guard counts the database queries of a small product service, run as
// two processes, with plain cache-aside, with RedisBloom and null markers, and
// with weir. It prints a Markdown table and can draw a chart.
//
//	go run ./bench/guard --redisbloom /path/to/redisbloom.so --chart docs/guard.svg
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/weir/weir/bench/rig"
	"github.com/urfave/cli/v3"
)

func main() { rig.Main(command()) }

func command() *cli.Command {
	return &cli.Command{
		Name:  "guard",
		Usage: "count the database queries behind three kinds of cache",
		Flags: []cli.Flag{
			rig.NoTargetsFlag(),
			&cli.StringFlag{Name: "redisbloom", Usage: "`PATH` of the RedisBloom module; without it that column is left out"},
			&cli.StringFlag{Name: "weir", Usage: "`PATH` of weir, instead of building it"},
			&cli.StringFlag{Name: "chart", Usage: "draw an SVG chart at `PATH`"},
			&cli.Int64Flag{Name: "shrink", Usage: "divide the numbers of rows and requests by `N`, for a quick look", Value: 1, Validator: func(n int64) error {
				if n < 1 || n > 100 {
					return errors.New("must be from 1 to 100")
				}
				return nil
			}},
		},
		Action: compare,
		Commands: []*cli.Command{{
			Name: "service", Hidden: true,
			Action: func(ctx context.Context, cmd *cli.Command) error { return serve(ctx, cmd.Reader, cmd.Writer) },
		}},
	}
}

func compare(ctx context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() {
		return fmt.Errorf("unexpected argument %q", cmd.Args().First())
	}
	s := &environment{shrink: cmd.Int64("shrink")}
	defer s.close()
	if err := s.setUp(ctx, cmd.String("weir"), cmd.String("redisbloom")); err != nil {
		return err
	}
	loads := s.loads()
	for _, l := range loads {
		for _, strategy := range s.strategies {
			began := time.Now()
			figure, err := s.measure(ctx, l, strategy)
			if err != nil {
				return err
			}
			l.figures = append(l.figures, figure)
			fmt.Fprintf(cmd.ErrWriter, "%s, %s: %s (%.1f s)\n", l.name, strategy, figure, time.Since(began).Seconds())
		}
	}
	writeTable(rig.TableFrom(cmd), s.strategies, loads)
	if path := cmd.String("chart"); path != "" {
		return os.WriteFile(path, chart(s.strategies, loads), 0o644)
	}
	return nil
}
