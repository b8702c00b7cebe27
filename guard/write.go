package guard

import (
	"context"
	"errors"
	"fmt"
)

// Create calls commit, which makes new rows with these ids visible, usually by
// committing the transaction that inserted them. Once Create has returned nil,
// no read reports them missing.
//
// It adds the ids to the filter first, so that a crash cannot leave a row
// outside it, and does not call commit if that fails. It adds them again after:
//
//  1. Create adds the id.
//  2. A reader finds no row, and leaves a "missing" mark.
//  3. The row is committed.
//  4. The second add clears the mark, or voids it if it is still on its way.
func (g *Guard[K, V]) Create(ctx context.Context, commit func(context.Context) error, ids ...K) error {
	// In a cuckoo filter the first add stores a copy of the row's own, and the second needs none.
	if len(ids) > 0 {
		if err := g.weir.add(ctx, ids, "CF.INSERT"); err != nil {
			return fmt.Errorf("guard: add to the filter: %w", err)
		}
	}
	return change(ctx, commit, ids, func(ctx context.Context, ids []K) error { return g.weir.add(ctx, ids, "CF.INSERTNX") })
}

// Update calls commit, which changes rows that exist, and then drops them from
// the cache. Once it has returned nil, no read gives their old values.
func (g *Guard[K, V]) Update(ctx context.Context, commit func(context.Context) error, ids ...K) error {
	return change(ctx, commit, ids, g.cache.evict)
}

// Delete is Update for a commit that deletes the rows. Their ids stay in the
// filter until its next rebuild, and "missing" marks cover them meanwhile: a
// CF.DEL that was retried could remove some other row's id.
func (g *Guard[K, V]) Delete(ctx context.Context, commit func(context.Context) error, ids ...K) error {
	return g.Update(ctx, commit, ids...)
}

// change announces even a commit that failed, panicked or was cancelled, as it may have taken effect.
func change[K ID](ctx context.Context, commit func(context.Context) error, ids []K, announce func(context.Context, []K) error) (err error) {
	defer func() {
		if len(ids) == 0 {
			return
		}
		failure := announce(context.WithoutCancel(ctx), ids)
		switch {
		case failure == nil:
		case err == nil:
			err = fmt.Errorf("%w: %w", ErrUnannounced, failure)
		default:
			err = errors.Join(err, failure)
		}
	}()
	if commit == nil {
		return nil
	}
	return commit(ctx)
}
