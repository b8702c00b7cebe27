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

// A transactionLister asks the server for its open transactions. The map's keys identify
// them from one call to the next, and its values describe them to the user.
type transactionLister func(context.Context) (map[string]string, error)

// errStaleList means that a list was out of date, and must be asked for again.
// Its text completes the phrase "waiting for".
var errStaleList = errors.New("a fresh list of transactions (InnoDB renews it only when nobody has read innodb_trx for 0.1 s)")

// InnoDB renews its list of transactions only after 0.1 s without a reader. Polls are further
// apart than that, and slow down, so that several rebuilds do not keep each other's list stale.
const (
	firstPoll   = 110 * time.Millisecond
	slowestPoll = time.Second
)

// awaitTransactions settles, and then takes each lister in turn and waits
// until the transactions in its first list have ended.
func awaitTransactions(ctx context.Context, spec Spec, out *stream.Stream, listers ...transactionLister) error {
	if err := out.Settle(ctx, spec.Settle); err != nil {
		return err
	}
	deadline := time.Now().Add(spec.MaxWait)
	for _, list := range listers {
		awaited := transactionSet{list: list}
		for poll := firstPoll; ; poll = min(poll*5/4, slowestPoll) {
			description, err := awaited.remaining(ctx)
			if err != nil {
				return err
			}
			if description == "" {
				break
			}
			if time.Now().After(deadline) {
				return errGaveUp(spec, description)
			}
			out.Enter("waiting for " + description)
			if err := out.Pause(ctx, poll+rand.N(poll/2)); err != nil {
				return err
			}
		}
	}
	return nil
}

func errGaveUp(spec Spec, description string) error {
	advice := "end what is open, or raise --max-wait"
	if !spec.awaitsOnlyWriters() {
		advice += "; --source-is-current skips transactions that have written nothing"
	}
	return fmt.Errorf("gave up after waiting %v for %s: %s", spec.MaxWait, description, advice)
}

// transactionSet follows the transactions of a first listing, and ignores later ones.
type transactionSet struct {
	list transactionLister
	open map[string]string
}

// remaining describes the transactions that are still open, or returns "" once all have ended.
func (s *transactionSet) remaining(ctx context.Context) (string, error) {
	now, err := s.list(ctx)
	if errors.Is(err, errStaleList) {
		return err.Error(), nil
	}
	if err != nil {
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
