package persist

import (
	"cmp"
	"context"
	"io"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/filter"
)

// A member's snapshot travels in the form of a backup, from one's disk to another's.

// Export takes a snapshot, and returns the group's state there and the filters' bytes. See [Store.Backup].
func (m *Member) Export() (state []byte, filters io.ReadCloser, err error) {
	s := m.store
	if err := s.Save(); err != nil {
		return nil, nil, err
	}
	s.snapshots.one.Lock()
	defer s.snapshots.one.Unlock()
	if state, err = readRecord(context.Background(), s.db, groupPrefix); err == nil {
		filters, err = s.stored()
	}
	return state, filters, err
}

// Import is another member's snapshot, on disk beside this one's data. Install it or Discard it.
type Import struct{ tables *tables }

// Import stores what Export returned on another member.
func (m *Member) Import(state []byte, filters io.Reader) (Import, error) {
	r, err := newBackupReader(filters)
	if err != nil {
		return Import{}, err
	}
	t := &tables{store: m.store, use: forSnapshot}
	t.copyBackup(context.Background(), r)
	t.set(key(groupPrefix), append(newValue(nil), state...))
	if t.finish(); t.err != nil {
		t.discard()
	}
	return Import{t}, t.err
}

// Discard frees the import's files.
func (i Import) Discard() { i.tables.discard() }

// Install replaces the stored snapshot and the log in one step, and then the
// keyspace. It runs those steps through pause, which must keep entries from applying.
func (i Import) Install(pause func(steps func() error) error) error {
	s := i.tables.store
	s.snapshots.one.Lock()
	defer s.snapshots.one.Unlock()
	return pause(func() error {
		all := pebble.KeyRange{Start: key(recordPrefix), End: key(selfPrefix)}
		if _, err := s.db.IngestAndExcise(context.Background(), i.tables.paths, nil, nil, all); err != nil {
			return err
		}
		s.logSize.Store(0)
		s.keyspace.Clear()
		return s.keyspace.Refill(func(empty *filter.Keyspace) (err error) {
			s.lastIndex, err = loadSnapshot(context.Background(), s.db, empty)
			return nameDamage(err)
		})
	})
}

func (t *tables) copyBackup(ctx context.Context, r *backupReader) {
	t.err = r.each(func(key, value []byte) error {
		t.set(key, value)
		t.finishIfFull()
		return cmp.Or(t.err, ctx.Err())
	})
}
