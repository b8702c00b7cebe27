// Package migrate copies Bloom and cuckoo filters between two servers, each of
// which is weir or Redis with RedisBloom.
//
// [Plan] searches the source, and [Migration.Run] copies what it found. Neither
// writes to the source. A run must not succeed with a filter missing, so the
// source is checked before the search, after it and after the copies: it has to
// be the same process throughout, in the same role and with all of its data.
// Nor may it succeed with an item missing, so it ends by checking that no filter has changed.
//
// [Migration.Follow] takes the place of Run when the writers cannot pause.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/redisinfo"
)

// workers is how many filters are copied at once, so that small ones share fsyncs.
const workers = 8

// These say why a filter was not copied. The other possible reason is a server's error reply.
var (
	ErrGone    = errors.New("it was deleted or expired meanwhile")
	ErrExists  = errors.New("the target has that key")
	ErrChanged = errors.New("it changed during every attempt")
	ErrNative  = errors.New("it is in weir's own layout, which RedisBloom cannot read")
	ErrValkey  = errors.New("it is a Valkey filter (type bloomfltr), whose layout weir cannot read; fill it with weir rebuild instead")
)

// Filter is a key to copy.
type Filter struct {
	Key    string
	family family
	node   *node
}

// Migration is the filters found on a source, and where they are to go.
type Migration struct {
	Filters []Filter
	// OtherKeys counts the matching keys that are not filters.
	OtherKeys int
	// OtherDatabases hold matching filters too, which are left alone.
	OtherDatabases []int
	// Masters are the addresses that were searched, if the source is a cluster.
	Masters []string

	pattern      string
	source       *source
	target       redis.UniversalClient
	targetIsWeir bool
}

// Plan finds the filters whose keys match a pattern, and writes nothing. Close the result.
// A target that is a cluster needs a cluster client.
func Plan(ctx context.Context, from *redis.Client, to redis.UniversalClient, pattern string) (*Migration, error) {
	target, err := redisinfo.Read(ctx, to)
	_, followsSlots := to.(*redis.ClusterClient)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the target: %w", err)
	case target.IsCluster() && !followsSlots:
		return nil, errors.New("the target is a cluster, and must be a single server")
	}
	m := &Migration{pattern: pattern, source: &source{entry: from}, target: to}
	_, m.targetIsWeir = target["weir_version"]
	if err := m.search(ctx, pattern); err != nil {
		m.Close()
		return nil, sourceError{err}
	}
	return m, nil
}

// Close closes the connections that Plan opened itself.
func (m *Migration) Close() { m.source.close() }

// Options say how to copy.
type Options struct {
	// Replace lets a copy overwrite the target's key.
	Replace bool
	// Attempts is how often to try a filter that keeps changing.
	Attempts int
	// Sent is called for each chunk, on any goroutine.
	Sent func(bytes int)
	// Done is called with the outcome of each filter, one at a time.
	Done func(f Filter, err error)
}

// Run copies the filters. One that is refused does not stop the rest, but a
// server that cannot be reached does, and that is the error returned. If the
// source's filters were written to after their copies, it is an [*OutdatedError].
func (m *Migration) Run(ctx context.Context, options Options) error {
	watches := startWatches(ctx, m.Filters)
	defer watches.close()
	copies, err := m.copyFilters(ctx, options)
	if err != nil {
		return err
	}
	outdated, err := m.findOutdated(ctx, copies, watches)
	if err == nil {
		err = m.source.checkUnchanged(ctx)
	}
	switch {
	case err != nil:
		return sourceError{err}
	case len(outdated) > 0:
		return &OutdatedError{outdated}
	}
	return ctx.Err()
}

// copyFilters copies m.Filters, and returns a receipt for each that arrived.
func (m *Migration) copyFilters(ctx context.Context, options Options) (copies []receipt, _ error) {
	var reporting sync.Mutex
	err := inParallel(ctx, m.Filters, func(ctx context.Context, f Filter) error {
		copied, err := (&transfer{Migration: m, Options: options, filter: f}).run(ctx)
		if err != nil && !concernsOneFilter(err) {
			return err
		}
		reporting.Lock()
		defer reporting.Unlock()
		if err == nil {
			copies = append(copies, copied)
		}
		options.Done(f, err)
		return nil
	})
	return copies, err
}

// inParallel shares items among the workers, and stops at the first error.
func inParallel[T any](ctx context.Context, items []T, work func(context.Context, T) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, item := range items {
		if running.Err() != nil {
			break
		}
		group.Go(func() error { return work(running, item) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func concernsOneFilter(err error) bool {
	return isRefusal(err) || slices.ContainsFunc([]error{ErrGone, ErrExists, ErrChanged, ErrNative, ErrValkey, ErrKept, ErrConflict, ErrNoRoom, errMerge},
		func(reason error) bool { return errors.Is(err, reason) })
}

// isRefusal reports whether err is a server's error reply, rather than a failure to reach it.
func isRefusal(err error) bool {
	_, isReply := errors.AsType[redis.Error](err)
	return isReply
}
