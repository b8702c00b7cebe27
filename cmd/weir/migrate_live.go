package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/migrate"
)

var stageMessages = map[migrate.Stage]string{
	migrate.CaughtUp: "The target has caught up. Point the applications at it, and stop this command once none writes to the source.",
	migrate.Behind:   "The target has fallen behind the source. Do not switch applications now.",
	migrate.Draining: "Stopping: applying the source's last changes. Another signal would end this at once, without them.",
}

// followSource runs a live move until ctx ends, which is its signal to drain.
func followSource(ctx context.Context, r *migrationReport, options migrate.Options, stopProgress func()) error {
	defer stopProgress()
	r.nameOtherDatabases()
	options.Done = func(f migrate.Filter, err error) {
		switch {
		case errors.Is(err, migrate.ErrGone):
			fmt.Fprintf(r.out, "removed %q, as the source did\n", f.Key)
		case errors.Is(err, migrate.ErrKept):
			fmt.Fprintf(r.out, "kept %q: %v\n", f.Key, err)
		case errors.Is(err, migrate.ErrChanged): // without the advice to use --live
			fmt.Fprintf(r.out, "NOT COPIED %q: %v\n", f.Key, err)
		default:
			r.done(f, err)
		}
	}
	var applied atomic.Int64
	hasCaughtUp := false
	err := r.Follow(context.WithoutCancel(ctx), ctx.Done(), migrate.LiveOptions{
		Options: options,
		Applied: func(commands int) { applied.Add(int64(commands)) },
		Reached: func(stage migrate.Stage) {
			hasCaughtUp = true
			stopProgress()
			fmt.Fprintln(r.out, stageMessages[stage])
		},
	})
	fmt.Fprintf(r.out, "Made %s, and applied %s.\n", english.Plural(r.copied, "copy", "copies"), english.Plural(int(applied.Load()), "change", ""))
	if err == nil {
		fmt.Fprintln(r.out, "The target has every write that the source acknowledged.")
	} else if hasCaughtUp {
		fmt.Fprintln(r.out, "The move is not complete, and the target may answer \"absent\" for items that were added to the source.")
	}
	return err
}
