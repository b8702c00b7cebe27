package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/migrate"
)

const migrateHelp = `Copies Bloom and cuckoo filters with their expiries from --from to --url, and
never writes to the source. Pause the writers first, or use --live: the run
fails if a filter changes after it was copied.

Copy every filter from Redis into the local weir:
   weir migrate --from redis://127.0.0.1:6379

Do so while the writers go on, and apply their changes until Ctrl-C:
   weir migrate --from redis://127.0.0.1:6379 --live

Copy some filters of database 2 again, overwriting the earlier copies:
   weir migrate --from redis://127.0.0.1:6379/2 --url redis://127.0.0.1:6390/2 --match 'users:*' --replace

Move slots from one shard of a cluster to another, with the writers running:
   weir migrate --slots 0-4095 --from redis://host1:6390 --url redis://host2:6390

Move imported filters back to Redis:
   weir migrate --from redis://127.0.0.1:6390 --url redis://127.0.0.1:6379`

func migrateCommand() *cli.Command {
	return &cli.Command{
		Name:        "migrate",
		Usage:       "copy filters from RedisBloom, back to it, or between weirs",
		Description: migrateHelp,
		Flags: slices.Concat([]cli.Flag{
			textFlag("from", "", "`URL` of the server to copy from"),
			textFlag("match", "*", "copy only the keys that match this `PATTERN`, as in SCAN"),
			&cli.BoolFlag{Name: "live", Usage: "copy while the writers go on, and then apply their changes until stopped"},
			&cli.BoolFlag{Name: "replace", Usage: "overwrite keys that the target has"},
			&cli.Uint16Flag{Name: "attempts", Value: 3, Usage: "`TIMES` to try a filter that changes while it is copied", Sources: env("attempts")},
			slotsFlag(),
		}, credentialFlags("from"), connectFlags()),
		ArgValidator: onlyFlags,
		Action:       runMigrate,
	}
}

func runMigrate(ctx context.Context, cmd *cli.Command) error {
	switch {
	case cmd.String("from") == "":
		return usageError(ctx, cmd, errors.New("--from is needed"), true)
	case cmd.String("match") == "":
		return usageError(ctx, cmd, errors.New("--match is empty"), true)
	case cmd.Uint16("attempts") == 0:
		return usageError(ctx, cmd, errors.New("--attempts must be at least 1"), true)
	}
	from, err := connect(ctx, cmd, "from")
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := connect(ctx, cmd, "url")
	if err != nil {
		return err
	}
	defer to.Close()
	if cmd.IsSet("slots") {
		return moveSlots(ctx, cmd, from, to)
	}
	target, err := wholeCluster(ctx, to)
	if err != nil {
		return err
	}
	defer target.Close()
	m, err := migrate.Plan(ctx, from, target, cmd.String("match"))
	if err != nil {
		return err
	}
	defer m.Close()
	report := &migrationReport{Migration: m, out: cmd.Root().Writer, began: time.Now()}
	report.introduce()
	stop := report.showProgress(cmd.Root().ErrWriter)
	options := migrate.Options{
		Replace: cmd.Bool("replace"), Attempts: int(cmd.Uint16("attempts")),
		Sent: func(bytes int) { report.bytes.Add(uint64(bytes)) }, Done: report.done,
	}
	if cmd.Bool("live") {
		return followSource(ctx, report, options, stop)
	}
	err = m.Run(ctx, options)
	stop()
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	return report.conclude(err)
}

// migrationReport tells the user how a migration goes. Keys are quoted, as they can hold any bytes.
type migrationReport struct {
	*migrate.Migration
	out             io.Writer
	began           time.Time
	finished, bytes atomic.Uint64
	copied, gone    int
}

func (r *migrationReport) introduce() {
	if r.Masters != nil {
		fmt.Fprintf(r.out, "The source is a cluster. Searched every master: %s.\n", escapeControls(strings.Join(r.Masters, ", ")))
	}
	fmt.Fprintf(r.out, "Found %s. Skipping %s of other types.\n",
		english.Plural(len(r.Filters), "filter", ""), english.Plural(r.OtherKeys, "key", ""))
}

func (r *migrationReport) showProgress(out io.Writer) (stop func()) {
	stopping := make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-ticks:
				fmt.Fprintf(out, "%d of %d done, %s sent\n", r.finished.Load(), len(r.Filters), humanize.IBytes(r.bytes.Load()))
			case <-stopping:
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopping)
		showing.Wait()
	})
}

func (r *migrationReport) done(f migrate.Filter, err error) {
	r.finished.Add(1)
	switch {
	case err == nil:
		r.copied++
		fmt.Fprintf(r.out, "copied %q\n", f.Key)
	case errors.Is(err, migrate.ErrGone):
		r.gone++
		fmt.Fprintf(r.out, "skipped %q: %v\n", f.Key, err)
	case errors.Is(err, migrate.ErrExists):
		fmt.Fprintf(r.out, "NOT COPIED %q: %v; --replace overwrites it\n", f.Key, err)
	case errors.Is(err, migrate.ErrChanged):
		fmt.Fprintf(r.out, "NOT COPIED %q: %v; pause its writers, or use --live\n", f.Key, err)
	default:
		fmt.Fprintf(r.out, "NOT COPIED %q: %s\n", f.Key, escapeControls(err.Error()))
	}
}

func (r *migrationReport) conclude(stopped error) error {
	fmt.Fprintf(r.out, "Copied %s of %s, sending %s in %v.\n", humanize.Comma(int64(r.copied)), english.Plural(len(r.Filters), "filter", ""),
		humanize.IBytes(r.bytes.Load()), time.Since(r.began).Round(time.Millisecond))
	if outdated, ok := errors.AsType[*migrate.OutdatedError](stopped); ok {
		for _, key := range outdated.Keys {
			fmt.Fprintf(r.out, "OUT OF DATE %q: it changed on the source during the run\n", key)
		}
		stopped = fmt.Errorf("%w; pause the writers or use --live, and copy again with --replace", stopped)
	}
	r.nameOtherDatabases()
	left := len(r.Filters) - r.copied - r.gone
	if left == 0 {
		return stopped
	}
	summary := english.Plural(left, "filter was", "filters were") + " not copied"
	if stopped != nil {
		return fmt.Errorf("%s: %w", summary, stopped)
	}
	return errors.New(summary)
}

func (r *migrationReport) nameOtherDatabases() {
	for _, db := range r.OtherDatabases {
		fmt.Fprintf(r.out, "Database %d of the source holds filters too. To copy them, name it in --from and --url.\n", db)
	}
}
