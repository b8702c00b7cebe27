package sql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/source/stream"
)

// A rebuild keeps every item added after it began. This is how one added just before is lost:
//
//  1. The application adds an id to the filter.
//  2. The rebuild begins, and reads its snapshot of the table.
//  3. The application commits the row.
//
// So a live source first settles, which lets the application reach its database,
// and then waits for the transactions that are open at that moment to end.

// A lister returns open transactions: a description of each, under a lasting identity.
type lister func(context.Context) (map[string]string, error)

// errStaleList is a lister's request to be asked again.
var errStaleList = errors.New("a fresh list of transactions (InnoDB renews it only when nobody has read innodb_trx for 0.1 s)")

// Polls are spaced more widely than InnoDB's 0.1 s, and ever more so, lest several rebuilds starve each other.
const (
	firstPoll   = 110 * time.Millisecond
	slowestPoll = time.Second
)

// awaitTransactions settles, and then waits out what each lister first shows, in turn.
func awaitTransactions(ctx context.Context, spec Spec, out *stream.Stream, listers ...lister) error {
	if err := out.Settle(ctx, spec.Settle); err != nil {
		return err
	}
	deadline := time.Now().Add(spec.MaxWait)
	for _, list := range listers {
		awaited := transactionSet{list: list}
		for poll := firstPoll; ; poll = min(poll*5/4, slowestPoll) {
			whom, err := awaited.remaining(ctx)
			if err != nil {
				return err
			}
			if whom == "" {
				break
			}
			if time.Now().After(deadline) {
				return errGaveUp(spec, whom)
			}
			out.Enter("waiting for " + whom)
			if err := out.Pause(ctx, poll+rand.N(poll/2)); err != nil {
				return err
			}
		}
	}
	return nil
}

func errGaveUp(spec Spec, whom string) error {
	advice := "end what is open, or raise --max-wait"
	if !spec.IsCurrent {
		advice += "; --source-is-current skips transactions that have written nothing"
	}
	return fmt.Errorf("gave up after waiting %v for %s: %s", spec.MaxWait, whom, advice)
}

// transactionSet follows the transactions of a first listing, and ignores later ones.
type transactionSet struct {
	list lister
	open map[string]string
}

// remaining says who is left, or returns "" once nobody is.
func (s *transactionSet) remaining(ctx context.Context) (string, error) {
	now, err := s.list(ctx)
	if errors.Is(err, errStaleList) {
		return err.Error(), nil
	} else if err != nil {
		return "", err
	}
	if s.open != nil {
		maps.DeleteFunc(now, func(id, _ string) bool { return s.open[id] == "" })
	}
	s.open = now
	const most = 5
	names := slices.Sorted(maps.Values(now))
	switch {
	case len(names) == 0:
		return "", nil
	case len(names) == 1:
		return "1 open transaction (" + names[0] + ")", nil
	case len(names) > most:
		names = append(names[:most], "...")
	}
	return fmt.Sprintf("%d open transactions (%s)", len(now), strings.Join(names, "; ")), nil
}

func errCannotSee(grant string, cause error) error {
	return fmt.Errorf("this login cannot see open transactions (%w): grant it %s, or pass --source-is-current", cause, grant)
}
