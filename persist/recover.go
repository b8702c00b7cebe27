package persist

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/slab"
)

// Recover loads the stored state into an empty keyspace whose log is s, and
// then starts taking writes, snapshots and expiries.
func (s *Store) Recover(ctx context.Context, keyspace *filter.Keyspace) error {
	s.keyspace = keyspace
	index, err := s.load(ctx)
	if err != nil {
		return fmt.Errorf("loading %s: %w", s.dir, err)
	}
	s.startWriting(index)
	if s.fs.mayHaveLostWrites {
		s.logger.Warn("the last run deferred its fsyncs and did not stop cleanly; no filter is trusted until it is rebuilt")
		if _, err := keyspace.Do(&filter.DistrustAll{}); err != nil {
			return err
		}
		if err := s.fs.forgetLostWrites(); err != nil {
			return err
		}
	}
	if err := keyspace.AbandonRebuilds(); err != nil {
		return err
	}
	s.snapshots.lastTime.Store(time.Now().Unix())
	s.snapshots.wake()
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.chores.Go(func() { s.runSnapshots(ctx) })
	s.chores.Go(func() { keyspace.RunExpiry(ctx) })
	return nil
}

func (s *Store) load(ctx context.Context) (index uint64, err error) {
	err = s.scan(ctx, bounds(headerPrefix), func(_, value []byte) (err error) {
		index, err = s.keyspace.RestoreHeader(value)
		return err
	})
	if err == nil {
		err = s.loadFilters(ctx)
	}
	if err != nil {
		return 0, err
	}
	after := bounds(logPrefix)
	after.LowerBound = key(logPrefix, index+1)
	err = s.scan(ctx, after, func(key, value []byte) error {
		if index++; lastNumber(key) != index {
			return fmt.Errorf("log entry %d is missing", index)
		}
		entry, err := filter.DecodeEntry(value)
		if err == nil {
			s.keyspace.Apply(index, entry, nil)
			s.logSize.Add(int64(len(value)) + entryOverhead)
		}
		return err
	})
	return index, err
}

func (s *Store) loadFilters(ctx context.Context) error {
	pages, err := s.db.NewIter(bounds(pagePrefix))
	if err != nil {
		return err
	}
	err = s.scan(ctx, bounds(recordPrefix), func(key, value []byte) error {
		return s.keyspace.Restore(filter.Record{ID: lastNumber(key), Bytes: value}, func(part *slab.Slab) error {
			return fill(ctx, part, pages)
		})
	})
	return errors.Join(err, pages.Close())
}

func fill(ctx context.Context, part *slab.Slab, pages *pebble.Iterator) error {
	prefix := key(pagePrefix, part.ID)
	for pages.SeekGE(prefix); ctx.Err() == nil && pages.Valid() && bytes.HasPrefix(pages.Key(), prefix); pages.Next() {
		value, err := payload(pages)
		if err != nil {
			return err
		}
		page := lastNumber(pages.Key())
		if page >= uint64(part.Pages()) || len(value) != len(part.Page(int(page))) {
			return fmt.Errorf("page %d does not fit slab %d", page, part.ID)
		}
		copy(part.Page(int(page)), value)
	}
	return errors.Join(ctx.Err(), pages.Error())
}

func (s *Store) scan(ctx context.Context, within *pebble.IterOptions, visit func(key, value []byte) error) error {
	iter, err := s.db.NewIter(within)
	if err != nil {
		return err
	}
	for iter.First(); err == nil && iter.Valid(); iter.Next() {
		var value []byte
		if value, err = payload(iter); err == nil {
			err = errors.Join(visit(iter.Key(), value), ctx.Err())
		}
		if err != nil {
			err = fmt.Errorf("record %c%x: %w", iter.Key()[0], iter.Key()[1:], err)
		}
	}
	return errors.Join(err, iter.Close())
}
