package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/weir/weir/filter/rebuild"
	"github.com/weir/weir/source"
	"github.com/weir/weir/source/feed"
)

func rebuildCommand() *cli.Command {
	return &cli.Command{
		Name:      "rebuild",
		Usage:     "replace a filter with one built from a file, a command or a database",
		ArgsUsage: "KEY",
		Description: `The old filter serves until the new one is complete, and items added meanwhile are kept.

weir rebuild orders --from postgres://reader@db/shop --query 'SELECT id FROM orders'
weir rebuild orders --from orders.csv.gz --column order_id --error 0.001
weir rebuild orders --exec 'sqlite3 shop.db "SELECT id FROM orders"'
weir rebuild sessions --cuckoo --from redis://cache/0 --strip-prefix session:`,
		HideHelpCommand: true, // "help" is a good name for a key
		Flags:           slices.Concat(sourceFlags(), newFilterFlags(false), connectFlags()),
		Action:          runRebuild,
	}
}

func sourceFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "from", Usage: "the `SOURCE`: a path, - for standard input, or a postgres://, mysql:// or redis:// URL", Sources: env("rebuild-from")},
		&cli.StringFlag{Name: "exec", Usage: "a shell `COMMAND` that prints the keys, in place of --from"},
		&cli.StringFlag{Name: "query", Usage: "the `SQL` that selects the keys"},
		&cli.StringFlag{Name: "column", Usage: "`NAME` of the keys' column in a table, in JSON or in a query's result"},
		&cli.BoolFlag{Name: "lines", Usage: "take each line as one key, whatever it looks like"},
		&cli.StringFlag{Name: "match", Usage: "take only the Redis keys that match `PATTERN`"},
		&cli.StringFlag{Name: "strip-prefix", Usage: "remove `PREFIX` from each Redis key"},
		&cli.StringFlag{Name: "set", Usage: "take the members of the Redis set `NAME`, in place of key names"},
		&cli.DurationFlag{Name: "settle", Value: source.DefaultSettle, Usage: "`TIME` for writes in flight to land before a live source is read"},
		&cli.DurationFlag{Name: "max-wait", Value: source.DefaultMaxWait, Usage: "longest `TIME` to wait for a database's open transactions"},
		&cli.BoolFlag{Name: "source-is-current", Usage: "vouch that an export or a replica has every item added so far"},
	}
}

// newFilterFlags describe the filter that a rebuild makes. Verify takes them too, so that it can run any rebuild's command line.
func newFilterFlags(hidden bool) []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "cuckoo", Hidden: hidden, Usage: "make a new key a cuckoo filter"},
		&cli.BoolFlag{Name: "fold", Hidden: hidden, Usage: "ignore letter case, accents and trailing spaces; SQL sources turn this on if their column does"},
		&cli.FloatFlag{Name: "error", Hidden: hidden, Usage: "false-positive `RATE`", DefaultText: "the old filter's"},
		&cli.Uint64Flag{Name: "capacity", Hidden: hidden, Usage: "make room for at least `N` items", DefaultText: "a quarter more than arrive"},
		&cli.BoolFlag{Name: "force", Hidden: hidden, Usage: "accept a source that is empty, has under half the old filter's items, or looks like the wrong column"},
	}
}

func runRebuild(ctx context.Context, cmd *cli.Command) error {
	if cmd.NArg() != 1 {
		return errors.New("rebuild takes one key; see weir rebuild --help")
	}
	from, err := rebuildSource(cmd)
	if err != nil {
		return err
	}
	client, err := connectForKey(ctx, cmd, cmd.Args().First())
	if err != nil {
		return err
	}
	defer client.Close()
	job := newRemoteJob(client, cmd)
	defer job.close()
	display := newRebuildDisplay(cmd.Root().ErrWriter)
	job.committing = display.committing
	began := time.Now()
	summary, err := feed.Run(ctx, job, from, display.show)
	display.close()
	if err != nil {
		// The server's refusal names the command's option.
		if strings.Contains(err.Error(), rebuild.ErrShrunk.Error()) {
			err = fmt.Errorf("%w\npass --force if the source is complete", err)
		} else if strings.Contains(err.Error(), rebuild.ErrUnrelated.Error()) {
			err = fmt.Errorf("%w\npass --force if these are the right keys", err)
		}
		return fmt.Errorf("rebuilding %q: %w", job.key, err)
	}
	fmt.Fprintln(cmd.Root().Writer, job.summarize(context.WithoutCancel(ctx), summary, time.Since(began)))
	return nil
}

func rebuildSource(cmd *cli.Command) (*source.Source, error) {
	return source.New(source.Spec{
		From: cmd.String("from"), Exec: cmd.String("exec"),
		Query: cmd.String("query"), Column: cmd.String("column"), Lines: cmd.Bool("lines"),
		Match: cmd.String("match"), StripPrefix: cmd.String("strip-prefix"), Set: cmd.String("set"),
		Secrets:   append(source.URLPasswords(cmd.String("url")), cmd.String("password")),
		IsCurrent: cmd.Bool("source-is-current"),
		Settle:    source.Exactly(cmd.Duration("settle")), MaxWait: source.Exactly(cmd.Duration("max-wait")),
	})
}
