// Package migrate copies Bloom and cuckoo filters between two servers, each of
// which is weir or Redis with RedisBloom.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// workers is how many filters are copied at once, so that small ones share fsyncs.
const workers = 8

// What can come of a filter, besides a copy or a server's refusal.
var (
	ErrGone    = errors.New("it was deleted or expired meanwhile")
	ErrExists  = errors.New("the target has that key")
	ErrChanged = errors.New("it changed during every attempt; pause its writers")
	ErrNative  = errors.New("it is in weir's own layout, which RedisBloom cannot read")
)

// Filter is a key to copy.
type Filter struct {
	Key string
	// family starts its commands' names.
	family string
	server *redis.Client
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

	source       *source
	target       *redis.Client
	targetIsWeir bool
}

// Plan finds the filters whose keys match a pattern, and writes nothing. Close the result.
func Plan(ctx context.Context, from, to *redis.Client, pattern string) (*Migration, error) {
	origin, err := describe(ctx, from)
	if err != nil {
		return nil, fmt.Errorf("the source: %w", err)
	}
	target, err := describe(ctx, to)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the target: %w", err)
	case target.isCluster():
		return nil, errors.New("the target is a cluster, and must be a single server")
	}
	m := &Migration{source: &source{entry: from}, target: to}
	_, m.targetIsWeir = target["weir_version"]
	if err := m.search(ctx, origin, pattern); err != nil {
		m.Close()
		return nil, fmt.Errorf("the source: %w", err)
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
	// Sent hears of each chunk, on any goroutine.
	Sent func(bytes int)
	// Done hears what came of each filter, one at a time.
	Done func(f Filter, err error)
}

// Run copies the filters. One that is refused does not stop the rest, but a
// server that cannot be reached does, and that is the error returned.
func (m *Migration) Run(ctx context.Context, options Options) error {
	var reporting sync.Mutex
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, f := range m.Filters {
		if running.Err() != nil {
			break
		}
		group.Go(func() error {
			err := (&transfer{Migration: m, Options: options, filter: f}).run(running)
			if err != nil && !concernsOneFilter(err) {
				return err
			}
			reporting.Lock()
			defer reporting.Unlock()
			options.Done(f, err)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return m.source.checkSlots(ctx)
}

func concernsOneFilter(err error) bool {
	_, refused := errors.AsType[redis.Error](err)
	return refused || errors.Is(err, ErrGone) || errors.Is(err, ErrExists) || errors.Is(err, ErrChanged) || errors.Is(err, ErrNative)
}
