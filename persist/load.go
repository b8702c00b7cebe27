package persist

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/slab"
)

// load reads a member's records, loads the snapshot, and replays a lone server's log.
func (r *recovered) load(ctx context.Context, db *pebble.DB, keyspace *filter.Keyspace) (err error) {
	r.self, err = readRecord(ctx, db, selfPrefix)
	if err != nil {
		return err
	}
	r.groupState, err = readRecord(ctx, db, groupPrefix)
	if err != nil {
		return err
	}
	r.lastIndex, err = loadSnapshot(ctx, db, keyspace)
	if err != nil {
		return err
	}
	after := bounds(logPrefix)
	after.LowerBound = key(logPrefix, r.lastIndex+1)
	return scan(ctx, db, after, func(key, value []byte) error {
		r.lastIndex++
		if lastNumber(key) != r.lastIndex {
			return damaged("log entry %d is missing", r.lastIndex)
		}
		r.logSize += entryCost(value)
		return replay(keyspace, r.lastIndex, value)
	})
}

func replay(keyspace *filter.Keyspace, index uint64, fields []byte) (err error) {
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
	keyspace.Apply(index, entry, nil)
	return nil
}

// loadSnapshot fills an empty keyspace, and returns its position.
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
	err = keyspace.Restore(func(restore filter.Restorer) error {
		return scan(ctx, db, bounds(recordPrefix), func(key, value []byte) error {
			slabs, err := restore(filter.Record{ID: lastNumber(key), Bytes: value})
			for i := 0; err == nil && i < len(slabs); i++ {
				err = loadPages(ctx, slabs[i], pages)
			}
			return err
		})
	})
	return index, cmp.Or(err, pages.Close())
}

// loadPages copies the stored pages of a slab into it.
func loadPages(ctx context.Context, part *slab.Slab, pages *pebble.Iterator) error {
	prefix := key(pagePrefix, part.ID)
	// Slabs are mostly stored in the order of their records, so the last one's pages end where these begin.
	if !pages.Valid() || !bytes.HasPrefix(pages.Key(), prefix) {
		pages.SeekGE(bytes.Clone(prefix)) // The copy lets prefix stay on the stack.
	}
	for ; ctx.Err() == nil && pages.Valid() && bytes.HasPrefix(pages.Key(), prefix); pages.Next() {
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

// readRecord returns the one record that has a prefix for its key, or nil.
func readRecord(ctx context.Context, db *pebble.DB, prefix byte) (fields []byte, err error) {
	err = scan(ctx, db, bounds(prefix), func(_, value []byte) error {
		fields = bytes.Clone(value)
		return nil
	})
	return fields, err
}

// scan visits the records in a range, without their version bytes. Its errors name the record.
func scan(ctx context.Context, db *pebble.DB, within *pebble.IterOptions, visit func(key, value []byte) error) error {
	iter, err := db.NewIter(within)
	if err != nil {
		return err
	}
	for iter.First(); iter.Valid(); iter.Next() {
		var value []byte
		value, err = current(iter)
		if err == nil {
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
