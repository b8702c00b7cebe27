package persist

import (
	"cmp"
	"context"
	"io"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/persist/disk"
)

// A member's snapshot travels in the form of a backup, from one's disk to another's.

// Export takes a snapshot, and returns the group's state there and the filters' bytes. See [Store.Backup].
func (m *Member) Export() (state []byte, filters io.ReadCloser, err error) {
	if err := m.snapshots.save(); err != nil {
		return nil, nil, err
	}
	err = m.snapshots.between(func() (err error) {
		state, err = readRecord(context.Background(), m.db.pebble, groupPrefix)
		if err == nil {
			filters, err = streamSnapshot(m.db.pebble)
		}
		return err
	})
	return state, filters, err
}

// Import is another member's snapshot, on disk beside this one's data. Install it or Discard it.
type Import struct {
	member *Member
	tables *tableWriter
}

// Import stores what Export returned on another member.
func (m *Member) Import(state []byte, filters io.Reader) (Import, error) {
	r, err := newBackupReader(filters)
	if err != nil {
		return Import{}, err
	}
	t := m.db.newTables(disk.ForSnapshot)
	t.copyBackup(context.Background(), r)
	t.set(key(groupPrefix), append(newValue(nil), state...))
	t.finish()
	if t.err != nil {
		t.discard()
	}
	return Import{m, t}, t.err
}

// Discard frees the import's files.
func (i Import) Discard() { i.tables.discard() }

// Install replaces the stored snapshot and the log in one step, and then the
// keyspace. It runs those steps through pause, which must keep entries from applying.
func (i Import) Install(pause func(steps func() error) error) error {
	return i.member.snapshots.between(func() error { return pause(i.replaceFilters) })
}

func (i Import) replaceFilters() error {
	m, ctx := i.member, context.Background()
	all := pebble.KeyRange{Start: key(recordPrefix), End: key(selfPrefix)}
	if _, err := m.db.pebble.IngestAndExcise(ctx, i.tables.paths, nil, nil, all); err != nil {
		return err
	}
	m.snapshots.logSize.Store(0)
	m.keyspace.Clear()
	return m.keyspace.Refill(func(empty *filter.Keyspace) (err error) {
		m.snapshotIndex, err = loadSnapshot(ctx, m.db.pebble, empty)
		return nameDamage(err)
	})
}

func (t *tableWriter) copyBackup(ctx context.Context, r *backupReader) {
	t.err = r.each(func(key, value []byte) error {
		t.set(key, value)
		t.finishIfFull()
		return cmp.Or(t.err, ctx.Err())
	})
}
