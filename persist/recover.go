package persist

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/slab"
)

// Recover loads the stored state into an empty keyspace whose log is s, and
// then starts taking writes, snapshots and expiries. Once ctx has ended, a write
// that is stuck on a full disk ends the process rather than hold up its stop.
func (s *Store) Recover(ctx context.Context, keyspace *filter.Keyspace) error {
	if err := s.recover(ctx, keyspace); err != nil {
		return err
	}
	running := s.startChores(ctx)
	s.chores.Go(func() { keyspace.RunExpiry(running) })
	return nil
}

func (s *Store) recover(ctx context.Context, keyspace *filter.Keyspace) error {
	s.keyspace = keyspace
	if err := s.read(ctx, func(*pebble.DB) error { return nil }); err != nil {
		return err
	}
	if err := s.openForWriting(); err != nil {
		return fmt.Errorf("opening %s for writing: %w", s.dir.name, err)
	}
	if s.member != nil {
		return nil
	}
	s.startWriting()
	if s.fs.mayHaveLostWrites {
		s.logger.Warn("the last run deferred its fsyncs and did not stop cleanly; no filter is trusted until it is rebuilt")
		if _, err := keyspace.Do(&filter.DistrustAll{}); err != nil {
			return err
		}
		if err := s.fs.forgetLostWrites(); err != nil {
			return err
		}
	}
	return keyspace.AbandonRebuilds()
}

// startChores returns a context that ends at Close.
func (s *Store) startChores(ctx context.Context) (running context.Context) {
	s.room.plan(0)
	s.room.patient.Store(true)
	context.AfterFunc(ctx, func() { s.room.patient.Store(false) })
	s.snapshots.lastTime.Store(time.Now().Unix())
	s.snapshots.wake()
	running, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.chores.Go(func() { s.runSnapshots(running) })
	return running
}

// read fills the keyspace, and then calls inspect. Pebble is open only for
// reading, so damaged data is left exactly as it was found.
func (s *Store) read(ctx context.Context, inspect func(*pebble.DB) error) error {
	db, err := s.openForReading()
	if db != nil {
		if s.lastIndex, err = s.load(ctx, db); err == nil {
			err = inspect(db)
		}
		err = cmp.Or(nameDamage(err), db.Close())
	}
	if err == nil && s.seal != nil && s.lastIndex != s.seal.index {
		err = damaged("the log ends at entry %d, but ended at %d when weir stopped", s.lastIndex, s.seal.index)
	}
	if err != nil {
		return fmt.Errorf("loading %s: %w", s.dir.name, err)
	}
	return nil
}

func (s *Store) load(ctx context.Context, db *pebble.DB) (index uint64, err error) {
	if err := s.loadMember(ctx, db); err != nil {
		return 0, err
	}
	if index, err = loadSnapshot(ctx, db, s.keyspace); err != nil {
		return 0, err
	}
	after := bounds(logPrefix)
	after.LowerBound = key(logPrefix, index+1)
	err = scan(ctx, db, after, func(key, value []byte) error {
		if index++; lastNumber(key) != index {
			return damaged("log entry %d is missing", index)
		}
		return s.replay(index, value)
	})
	return index, err
}

func (s *Store) replay(index uint64, fields []byte) (err error) {
	entry, err := filter.DecodeEntry(fields)
	if err != nil {
		return err
	}
	// Apply panics with a sentence at an entry that cannot apply. Nothing is served yet, so an error will do.
	defer func() {
		cause := recover()
		if reason, ok := cause.(string); ok {
			err = errors.New(reason)
		} else if cause != nil {
			panic(cause)
		}
	}()
	s.keyspace.Apply(index, entry, nil)
	s.logSize.Add(int64(len(fields)) + entryOverhead)
	return nil
}

func loadSnapshot(ctx context.Context, db *pebble.DB, keyspace *filter.Keyspace) (index uint64, err error) {
	err = scan(ctx, db, bounds(headerPrefix), func(_, value []byte) (err error) {
		index, err = keyspace.RestoreHeader(value)
		return err
	})
	if err != nil {
		return 0, err
	}
	pages, err := db.NewIter(bounds(pagePrefix))
	if err != nil {
		return 0, err
	}
	err = scan(ctx, db, bounds(recordPrefix), func(key, value []byte) error {
		return keyspace.Restore(filter.Record{ID: lastNumber(key), Bytes: value}, func(part *slab.Slab) error {
			return fill(ctx, part, pages)
		})
	})
	return index, cmp.Or(err, pages.Close())
}

func fill(ctx context.Context, part *slab.Slab, pages *pebble.Iterator) error {
	prefix := key(pagePrefix, part.ID)
	for pages.SeekGE(prefix); ctx.Err() == nil && pages.Valid() && bytes.HasPrefix(pages.Key(), prefix); pages.Next() {
		value, err := current(pages)
		if err != nil {
			return err
		}
		page := lastNumber(pages.Key())
		if page >= uint64(part.Pages()) || len(value) != len(part.Page(int(page))) {
			return damaged("page %d does not fit slab %d", page, part.ID)
		}
		copy(part.Page(int(page)), value)
	}
	return cmp.Or(ctx.Err(), pages.Error())
}

func scan(ctx context.Context, db *pebble.DB, within *pebble.IterOptions, visit func(key, value []byte) error) error {
	iter, err := db.NewIter(within)
	if err != nil {
		return err
	}
	for iter.First(); iter.Valid(); iter.Next() {
		var value []byte
		if value, err = current(iter); err == nil {
			err = cmp.Or(visit(iter.Key(), value), ctx.Err())
		}
		if err != nil {
			err = fmt.Errorf("record %c%x: %w", iter.Key()[0], iter.Key()[1:], err)
			break
		}
	}
	return cmp.Or(err, iter.Close())
}

// current is the payload that an iterator is at.
func current(iter *pebble.Iterator) ([]byte, error) {
	if !validKey(iter.Key()) {
		return nil, damaged("its key is malformed")
	}
	value, err := iter.ValueAndErr()
	if err != nil {
		return nil, err
	}
	return payload(value)
}
