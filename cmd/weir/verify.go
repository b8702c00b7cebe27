package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/source"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "count and sample the keys of a source that a filter lacks",
		ArgsUsage: "KEY",
		Description: `It changes nothing, and exits with status 1 if the filter lacks any. It takes any command line of weir rebuild.

weir verify orders --from postgres://reader@db/shop --query 'SELECT id FROM orders'
weir verify orders --from orders.csv.gz --column order_id`,
		Flags:  slices.Concat(sourceFlags(), newFilterFlags(true), connectFlags()),
		Action: runVerify,
	}
}

func runVerify(ctx context.Context, cmd *cli.Command) error {
	if cmd.NArg() != 1 {
		return errors.New("verify takes one key; see weir verify --help")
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
	target := &remoteFilter{client: client, family: "BF", key: cmd.Args().First()}
	check := &comparison{lookUp: target.lookUp, grace: cmd.Duration("settle")}
	display := newRebuildDisplay(cmd.Root().ErrWriter)
	err = verify(ctx, target, from, check, display.show)
	display.close()
	if err == nil && check.keys == 0 && !cmd.Bool("force") {
		err = errors.New("the source has no keys; pass --force if that is right")
	}
	if err != nil {
		return fmt.Errorf("verifying %q: %w", target.key, err)
	}
	return reportComparison(cmd.Root().Writer, target.key, check)
}

func verify(ctx context.Context, target *remoteFilter, from *source.Source, check *comparison, progress func(source.Progress)) error {
	before, err := target.rebuiltAt(ctx)
	if err != nil {
		return err
	}
	add := func(items [][]byte, forms []int) error { return check.add(ctx, items, forms) }
	read, err := from.ReadWithForms(ctx, add, progress)
	if err != nil {
		return err
	}
	if read.Folds && !target.folds {
		return errors.New("the column ignores letter case, accents or trailing spaces, but the filter does not FOLD; weir rebuild repairs it")
	}
	if err := check.finish(ctx); err != nil {
		return err
	}
	after, err := target.rebuiltAt(ctx)
	if err == nil && after != before {
		err = errors.New("the filter was rebuilt meanwhile; verify it again")
	}
	return err
}

func reportComparison(out io.Writer, key string, check *comparison) error {
	keys := humanize.Comma(check.keys)
	if check.missed == 0 {
		fmt.Fprintf(out, "%q has all %s keys of the source\n", key, keys)
		return nil
	}
	fmt.Fprintf(out, "%q lacks %s of the source's %s keys, such as:\n", key, humanize.Comma(check.missed), keys)
	for _, sample := range check.samples {
		fmt.Fprintln(out, " ", sample)
	}
	return errors.New("the filter rejects keys that exist; weir rebuild repairs it")
}

// remoteFilter is a filter on a server. It sends only commands that the read-only password allows.
type remoteFilter struct {
	client *redis.Client
	family string // BF or CF
	key    string
	folds  bool
}

// rebuiltAt learns the filter's kind, whether it folds, and the time of its last rebuild. It fails unless the filter can say "absent".
func (f *remoteFilter) rebuiltAt(ctx context.Context) (any, error) {
	status, err := rebuildStatus(ctx, f.client, f.family, f.key)
	if redis.HasErrorPrefix(err, "WRONGTYPE") {
		f.family = "CF"
		status, err = rebuildStatus(ctx, f.client, f.family, f.key)
	}
	f.folds = status["fold"] == int64(1)
	switch {
	case err != nil:
		return nil, err
	case status["filter"] == "missing":
		return nil, errors.New("there is no such filter")
	case status["filter"] == "unbuilt":
		return nil, errors.New(`the filter is unbuilt, and answers "maybe" for everything until a rebuild succeeds`)
	}
	return status["last-time-ms"], nil
}

func (f *remoteFilter) lookUp(ctx context.Context, items [][]byte) ([]bool, error) {
	words := append(make([]any, 0, 2+len(items)), f.family+".MEXISTS", f.key)
	for _, item := range items {
		words = append(words, item)
	}
	found, err := f.client.Do(ctx, words...).BoolSlice()
	if err == nil && len(found) != len(items) {
		err = fmt.Errorf("the server gave %d answers for %d items", len(found), len(items))
	}
	return found, err
}
