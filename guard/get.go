package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// Get returns a row, ErrNotFound, or an error that wraps ErrUnavailable.
// Each caller gets its own copy of the value.
func (g *Guard[K, V]) Get(ctx context.Context, id K) (V, error) {
	values, err := g.GetMany(ctx, []K{id})
	value, found := values[id]
	if err == nil && !found {
		err = ErrNotFound
	}
	return value, err
}

// GetMany returns those of the rows that exist. After an error, which wraps
// ErrUnavailable, it returns what it did find, and the rest may exist too.
func (g *Guard[K, V]) GetMany(ctx context.Context, ids []K) (map[K]V, error) {
	values := make(map[K]V, len(ids))
	var failure error
	for first := true; len(ids) > 0; first = false {
		if err := cmp.Or(ctx.Err(), g.errIfClosed()); err != nil {
			failure = err
			break
		}
		ids = g.withoutRejected(ids)
		if len(ids) == 0 {
			break
		}
		ids = g.takeCached(ctx, ids, values)
		if len(ids) > 0 && ctx.Err() == nil {
			var err error
			ids, err = g.takeLoaded(ctx, ids, values, first)
			failure = cmp.Or(failure, err)
		}
	}
	if failure != nil {
		return values, fmt.Errorf("%w: %w", ErrUnavailable, failure)
	}
	return values, nil
}

func (g *Guard[K, V]) errIfClosed() error {
	if g.lifetime.Err() != nil {
		return ErrClosed
	}
	return nil
}

// takeCached fills values from the cache, starts a refresh of the stale ones, and returns the other ids.
func (g *Guard[K, V]) takeCached(ctx context.Context, ids []K, values map[K]V) (missed []K) {
	entries := g.cache.read(ctx, ids)
	var stale []K
	for _, id := range ids {
		e, cached := entries[id]
		if !cached {
			missed = append(missed, id)
		} else if err := g.decodeInto(values, id, e.encoded); err != nil {
			missed = append(missed, id)
		} else if !e.fresh {
			stale = append(stale, id)
		}
	}
	if len(stale) > 0 {
		g.refresh(ctx, stale)
	}
	return missed
}

// takeLoaded fills values from flights, and returns the ids to try again.
//
// A flight that was under way when the call began may be out of date:
//
//  1. Reader A's load finds no row.
//  2. A writer creates the row, and Create returns.
//  3. Reader B calls Get, and joins A's flight.
//
// The same goes for an update. So at its first try B lets that flight end,
// taking only an error from it, and then starts over. By then the row is
// usually cached, and any flight that B joins began after its call.
func (g *Guard[K, V]) takeLoaded(ctx context.Context, ids []K, values map[K]V, first bool) (again []K, failure error) {
	lookups, own := g.join(ctx, ids)
	if lookups == nil {
		return nil, ErrClosed
	}
	defer g.leave(lookups)
	for id, l := range lookups {
		if !l.await(ctx) {
			failure = ctx.Err()
			continue
		}
		switch {
		case errors.Is(l.err, errGaveUp):
			again = append(again, id)
		case l.err != nil && !l.missing():
			failure = cmp.Or(failure, l.err)
		case first && l.flight != own:
			again = append(again, id)
		case !l.missing():
			failure = cmp.Or(failure, g.decodeInto(values, id, l.encoded))
		}
	}
	return again, failure
}

func (g *Guard[K, V]) decodeInto(values map[K]V, id K, encoded []byte) error {
	var value V
	if err := g.config.Unmarshal(encoded, &value); err != nil {
		return fmt.Errorf("decode: %w", err)
	}
	values[id] = value
	return nil
}
