package migrate

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/redis/go-redis/v9"
)

// OutdatedError means that the source's writers went on during a run, so the target may lack items.
type OutdatedError struct {
	// Keys were changed or deleted after they were copied, or were created after the search.
	Keys []string
}

func (e *OutdatedError) Error() string {
	return english.Plural(len(e.Keys), "filter", "") + " changed on the source during the run"
}

// findOutdated returns the keys of the filters that changed after their copies, and of new ones.
// The watches end last, so that they also cover the time that the other checks take.
func (m *Migration) findOutdated(ctx context.Context, copies []receipt, ws watches) ([]string, error) {
	watched, unwatched := ws.split(copies)
	changed, err := findChanged(ctx, unwatched)
	if err != nil {
		return nil, err
	}
	created, err := m.findCreated(ctx)
	if err != nil {
		return nil, err
	}
	ws.end(ctx)
	_, doubtful := ws.split(watched)
	changedToo, err := findChanged(ctx, doubtful)
	return slices.Sorted(slices.Values(slices.Concat(changed, created, changedToo))), err
}

// findChanged reads each filter again. Counts of items would be cheaper, but miss a filter that was replaced by one as full.
func findChanged(ctx context.Context, copies []receipt) (keys []string, _ error) {
	var adding sync.Mutex
	err := inParallel(ctx, copies, func(ctx context.Context, copied receipt) error {
		outdated, err := copied.isOutdated(ctx)
		if outdated {
			adding.Lock()
			defer adding.Unlock()
			keys = append(keys, copied.Key)
		}
		return err
	})
	return keys, err
}

func (m *Migration) findCreated(ctx context.Context) (keys []string, _ error) {
	planned := map[string]bool{}
	for _, f := range m.Filters {
		planned[f.Key] = true
	}
	for _, n := range m.source.searched {
		filters, _, err := n.list(ctx, m.pattern)
		if err != nil {
			return nil, err
		}
		for _, f := range filters {
			if !planned[f.Key] {
				keys = append(keys, f.Key)
			}
		}
	}
	return keys, nil
}

// clockSlack allows for rounding, and for the source's clock being adjusted.
const clockSlack = time.Second

func (r receipt) isOutdated(ctx context.Context) (bool, error) {
	now, err := r.read(ctx, r.seed, func(_ *redis.Tx, dump chunks) error {
		for _, err := range dump {
			if err != nil {
				return err
			}
		}
		return nil
	})
	switch {
	case errors.Is(err, ErrGone):
		hasExpired := r.millisLeft >= 0 && (time.Since(r.asked)+clockSlack).Milliseconds() > r.millisLeft
		return !hasExpired, nil
	case errors.Is(err, redis.TxFailedErr), redis.HasErrorPrefix(err, "WRONGTYPE"):
		return true, nil
	case err != nil:
		return false, err
	}
	return now.differs(r) || now.outlives(r), nil
}

// differs reports whether the filter has changed since an earlier read, other than by forgetting.
func (r receipt) differs(earlier receipt) bool {
	if r.hasWindow && earlier.hasWindow {
		return r.lastAdd != "" && r.lastAdd != earlier.lastAdd
	}
	return r.checksum != earlier.checksum
}

// outlives reports whether the filter's expiry was removed or put off since an earlier read.
func (r receipt) outlives(earlier receipt) bool {
	elapsed := r.asked.Sub(earlier.answered) - clockSlack
	return earlier.millisLeft >= 0 && (r.millisLeft < 0 || r.millisLeft > earlier.millisLeft-elapsed.Milliseconds())
}
