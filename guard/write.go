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
//
// The second add also reaches a rebuild that began after the first.
func (g *Guard[K, V]) Create(ctx context.Context, commit func(context.Context) error, ids ...K) error {
	// In a cuckoo filter the first add stores the row's own copy, so the second need not store one.
	if len(ids) > 0 {
		if err := g.weir.add(ctx, ids, "CF.INSERT"); err != nil {
			return fmt.Errorf("guard: add to the filter: %w", err)
		}
	}
	return commitAndAnnounce(ctx, commit, ids, g.addIfAbsent)
}

// Update calls commit, which changes rows, and then drops them from the cache.
// Once it has returned nil, no read gives their old values or reports them missing.
//
// A change can bring a row back, as an undelete or an upsert does, so Update
// adds the ids before and after the commit as Create does. Unlike Create, it
// commits even if the first add fails, so that an outage of weir does not stop
// updates. A failure of the second add is reported as ErrUnannounced.
func (g *Guard[K, V]) Update(ctx context.Context, commit func(context.Context) error, ids ...K) error {
	if len(ids) > 0 && commit != nil {
		_ = g.addIfAbsent(ctx, ids)
	}
	return commitAndAnnounce(ctx, commit, ids, func(ctx context.Context, ids []K) error {
		return errors.Join(g.cache.evict(ctx, ids), g.addIfAbsent(ctx, ids))
	})
}

// Delete calls commit, which deletes rows, and then drops them from the cache.
// Their ids stay in the filter until its next rebuild, and "missing" marks cover
// them meanwhile, because a CF.DEL that was retried could remove another row's id.
func (g *Guard[K, V]) Delete(ctx context.Context, commit func(context.Context) error, ids ...K) error {
	return commitAndAnnounce(ctx, commit, ids, g.cache.evict)
}

// addIfAbsent adds ids without piling up copies of them in a cuckoo filter.
func (g *Guard[K, V]) addIfAbsent(ctx context.Context, ids []K) error {
	return g.weir.add(ctx, ids, "CF.INSERTNX")
}

// commitAndAnnounce calls announce even after a commit that failed, panicked or
// was cancelled, because that commit may still have taken effect.
func commitAndAnnounce[K ID](ctx context.Context, commit func(context.Context) error, ids []K, announce func(context.Context, []K) error) (err error) {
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
