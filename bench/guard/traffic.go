package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// traffic is a pattern of requests, which each process makes of itself.
type traffic int

const (
	oneMissing traffic = iota
	distinctMissing
	stampede
	warmUp
	flushUnderLoad
	coldBatch
	creations
	// otherWriters create rows with SQL alone, as a script or a second service would.
	otherWriters
)

func (t traffic) flood() bool { return t == oneMissing || t == distinctMissing }

const (
	readers      = 64  // in each process
	crowd        = 250 // readers in each process when the cache is flushed
	popularRows  = 2000
	warmingBatch = 500
)

func (s *service) generate(ctx context.Context) error {
	share := s.Count / processes
	switch s.Traffic {
	case oneMissing:
		return repeat(ctx, readers, share, func(int64) error { return s.expect(ctx, deletedID) })
	case distinctMissing:
		return repeat(ctx, readers, share, func(i int64) error { return s.expect(ctx, s.Rows+1+s.Process*share+i) })
	case stampede:
		return repeat(ctx, share, share, func(int64) error { return s.expect(ctx, 1) })
	case warmUp:
		return repeat(ctx, 2, share/warmingBatch, func(i int64) error {
			return s.expect(ctx, sequence(1+s.Process*share+i*warmingBatch, warmingBatch)...)
		})
	case flushUnderLoad:
		return repeat(ctx, crowd, share, func(i int64) error {
			if s.Process == 0 && i == share/4 {
				return s.cache.FlushAll(ctx).Err()
			}
			return s.expect(ctx, 1+rand.Int64N(popularRows))
		})
	case coldBatch:
		return s.readColdBatch(ctx)
	default:
		return s.createAndRead(ctx, share)
	}
}

// repeat shares n requests among goroutines.
func repeat(ctx context.Context, goroutines, n int64, request func(i int64) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range goroutines {
		group.Go(func() (err error) {
			for i := next.Add(1) - 1; i < n && err == nil; i = next.Add(1) - 1 {
				err = errors.Join(request(i), ctx.Err())
			}
			return err
		})
	}
	return group.Wait()
}

// readColdBatch first reads other ids, so that opening connections is not counted.
func (s *service) readColdBatch(ctx context.Context) error {
	if s.Process != 0 {
		return nil
	}
	for range 2 {
		if err := s.expect(ctx, sequence(s.Count+1, warmingBatch)...); err != nil {
			return err
		}
	}
	if s.queries.Load() != 1 {
		return errors.New("the cluster did not keep a batch")
	}
	s.queries.Store(0)
	s.roundTrips.Store(0)
	return s.expect(ctx, sequence(1, s.Count)...)
}

// createAndRead creates n rows while it reads those that the other process is creating.
func (s *service) createAndRead(ctx context.Context, n int64) error {
	first := s.Rows
	if s.Traffic == otherWriters { // the filters still hold the ids of the load before
		first += 2 * s.Count
	}
	id := func(process, i int64) int64 { return first + process*n + i }
	progress := func(process int64) string { return fmt.Sprint("created:", process) }
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return repeat(ctx, 1, n, func(i int64) error {
			if err := s.create(ctx, id(s.Process, i+1)); err != nil {
				return err
			}
			return s.cache.Set(ctx, progress(s.Process), i+1, 0).Err()
		})
	})
	for range 4 {
		group.Go(func() error {
			for other, created := 1-s.Process, int64(0); created < n; {
				var err error
				if created, err = s.cache.Get(ctx, progress(other)).Int64(); errors.Is(err, redis.Nil) {
					continue
				} else if err != nil {
					return err
				}
				// Asking for the next row, which may not exist yet, is what sets up the race.
				newest := id(other, created)
				products, err := s.GetMany(ctx, []int64{newest, newest + 1})
				if err != nil {
					return err
				}
				if _, found := products[newest]; !found {
					s.hidden.Add(1)
				}
			}
			return nil
		})
	}
	return group.Wait()
}
