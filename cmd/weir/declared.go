package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/weir/weir/protocol/command"
	"github.com/weir/weir/server/schedule"
)

// declarationFlags are shared by serve and check.
func declarationFlags() []cli.Flag {
	return []cli.Flag{
		textFlag("config", "", "TOML `FILE` that declares filters to build, to follow a table, or to rebuild on a schedule"),
		&cli.StringSliceFlag{Name: "follow", Usage: "keep a filter of this name level with `TABLE.COLUMN`", Sources: env("follow")},
		&cli.StringFlag{Name: "from", Usage: "postgres:// or mysql:// `URL` of the database that --follow reads", Sources: env("follow-from")},
		textFlag("publication", "", "`NAME` of the PostgreSQL publication that --follow reads (default: weir)"),
		&cli.DurationFlag{Name: "max-lag", Usage: `let a followed filter's "absent" be this ` + "`DURATION`" + ` out of date, and skip the wait`, Sources: env("max-lag")},
	}
}

func declaredFilters(cmd *cli.Command, secrets ...string) ([]schedule.Filter, error) {
	flags := schedule.FollowFlags{
		From: cmd.String("from"), Publication: cmd.String("publication"), Columns: cmd.StringSlice("follow"), MaxLag: cmd.Duration("max-lag"),
	}
	switch follows := len(flags.Columns) > 0; {
	case follows && flags.From == "":
		return nil, errors.New("--follow needs --from, with the database's URL")
	case !follows && (flags.From+flags.Publication != "" || flags.MaxLag != 0):
		return nil, errors.New("--from, --publication and --max-lag need --follow TABLE.COLUMN")
	}
	filters, err := schedule.Load(cmd.String("config"), flags, secrets...)
	if err != nil { // It may quote a URL that is in the wrong field, and after SIGHUP it goes to the log.
		return nil, errors.New(withoutPasswords(err.Error()))
	}
	return filters, nil
}

// checkDeclared tries each declaration in turn, and prints what it lacks. A fix that
// several filters need is printed once, as a statement such as CREATE PUBLICATION cannot be repeated.
func checkDeclared(ctx context.Context, out io.Writer, filters []schedule.Filter) error {
	type finding struct{ place, line string }
	failed, printed := 0, map[finding]bool{}
	for _, f := range filters {
		name, err := command.DisplayName(f.Key.Name), f.Check(ctx)
		if err == nil {
			fmt.Fprintf(out, "%s: ready\n", name)
			continue
		}
		failed++
		fmt.Fprintf(out, "%s: not ready\n", name)
		isRepeated := false
		for line := range strings.SplitSeq(withoutPasswords(err.Error()), "\n") {
			found := finding{f.Source.Place(), line}
			if f.Follow != nil && printed[found] {
				isRepeated = true
				continue
			}
			printed[found] = true
			fmt.Fprintf(out, "  %s\n", escapeControls(line))
		}
		if isRepeated {
			fmt.Fprintln(out, "  it also has problems that are listed above")
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d filters are not ready", failed, len(filters))
	}
	return nil
}
