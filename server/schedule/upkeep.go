package schedule

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/weir/weir/source"
	"github.com/weir/weir/source/feed"
	"github.com/weir/weir/source/follow"
)

// docs/following.md states these.
const (
	firstPause    = 250 * time.Millisecond
	longestReload = time.Minute
	longestRefit  = 10 * time.Minute
	// A filter is refitted once this share of its items, and at least leastDeleted, are of deleted rows.
	deletedShare = 0.25
	leastDeleted = 100
)

// A pacer spaces out something that burdens the database. The first time is free, and the
// pause then doubles each time, until twice the longest pause has gone by without need.
type pacer struct {
	longest time.Duration
	pause   time.Duration
	last    time.Time
}

// next records one more time, and returns the pause that is due.
func (p *pacer) next() time.Duration {
	if time.Since(p.last) > 2*p.longest {
		p.pause = 0
	} else {
		p.pause = min(max(2*p.pause, firstPause), p.longest)
	}
	p.last = time.Now()
	return p.pause
}

func (p *pacer) reset() { p.last = time.Time{} }

// isOver reports whether the last pause has run out.
func (p *pacer) isOver() bool { return time.Since(p.last) >= p.pause }

// tableUpkeep is what a keeper knows of a followed table. Such a filter needs no schedule:
// it is reloaded after each doubt, and refitted when its table has grown or shrunk.
type tableUpkeep struct {
	*follow.Table
	stream          *follow.Stream
	reloads, refits pacer
	logged          string // the last problem with the table
}

func newTableUpkeep(stream *follow.Stream, table int) *tableUpkeep {
	return &tableUpkeep{Table: stream.Tables[table], stream: stream, reloads: pacer{longest: longestReload}, refits: pacer{longest: longestRefit}}
}

// isReady reports whether a scan could begin, and is not too soon after the last.
func (t *tableUpkeep) isReady(state keyState) bool {
	_, canScan := t.Scan()
	return canScan && t.pacerFor(state).isOver()
}

func (t *tableUpkeep) pacerFor(state keyState) *pacer {
	if state.unbuilt || t.Doubt() != nil {
		return &t.reloads
	}
	return &t.refits
}

func (t *tableUpkeep) needsScan(state keyState) bool {
	return t.Doubt() != nil || state.items > state.capacity || float64(t.Deleted()) >= max(deletedShare*float64(state.items), leastDeleted)
}

// scanTable rebuilds a followed filter. The scan must begin after the table's last doubt, so no other rebuild can stand in for it.
func (r *runner) scanTable(ctx context.Context, began chan<- error) error {
	defer r.table.pacerFor(r.look()).next()
	scan, ok := r.table.Scan()
	if !ok {
		err := cmp.Or(r.table.Doubt(), follow.ErrLoading)
		began <- err
		return err
	}
	_, err := feed.Run(ctx, scanJob{newLocalJob(r, began, 0)}, r.Source.WithQuery(scan.Query), nil)
	if err == nil {
		scan.Done()
	}
	return err
}

// scanJob is the rebuild of a followed filter.
type scanJob struct{ localJob }

// Commit first lets the stream bring the rows that the scan saw, or they would count as missed.
// It accepts any size, as no person chose the query, and a table may well be emptied.
func (j scanJob) Commit(ctx context.Context, read source.Summary) error {
	if _, err := j.table.stream.Fence(ctx); err != nil {
		return err
	}
	return j.commit(read, true)
}

// checkTable acts on a doubt that has come since the last check.
func (k *keeper) checkTable() {
	doubt := k.table.Doubt()
	if doubt == nil {
		k.table.logged = ""
		return
	}
	k.invalidate(k.Filter)
	if errors.Is(doubt, follow.ErrUnfit) && doubt.Error() != k.table.logged {
		k.table.logged = doubt.Error()
		k.Logger.Error(`the filter answers "maybe" until this is mended`, "db", k.Key.DB, "key", k.Key.Name, "error", doubt)
	}
}
