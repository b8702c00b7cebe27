package persist

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/filter"
)

// ErrMember means that a member's directory was opened as a lone server's.
var ErrMember = errors.New("it belongs to a member of a group, and alone it would miss the group's writes; " +
	`start it with its --group-listen and other group flags, or see "weir group recover --help"`)

// Member is the storage of one node of a group: the group's log in place of a
// lone server's, and two records. What their bytes mean is the group's business.
type Member struct {
	// Self is the node's own record. It is nil until the directory is enlisted.
	Self []byte
	// State is the group's, as it was at the stored snapshot.
	State []byte

	store   *Store
	replica Replica
}

// Replica applies a member's log.
type Replica interface {
	// Pause calls freeze between two entries, with the group's state there, and returns that position.
	Pause(freeze func(state []byte)) (index uint64, _ error)
	// Release follows a snapshot at index, and returns the first entry that must be kept.
	Release(index uint64) (keep uint64)
}

// RecoverMember is Recover for a directory that is a member's, or is to become one.
// Of a member's it loads only the snapshot. Enlist it if need be, and then Start it.
func (s *Store) RecoverMember(ctx context.Context, keyspace *filter.Keyspace) (*Member, error) {
	s.admitsMember = true
	if err := s.recover(ctx, keyspace); err != nil {
		return nil, err
	}
	return cmp.Or(s.member, &Member{store: s}), nil
}

func (s *Store) loadMember(ctx context.Context, db *pebble.DB) error {
	self, err := readRecord(ctx, db, selfPrefix)
	if self == nil || err != nil {
		return err
	}
	if !s.admitsMember {
		return ErrMember
	}
	state, err := readRecord(ctx, db, groupPrefix)
	if err == nil {
		s.member = &Member{Self: self, State: state, store: s}
	}
	return err
}

// readRecord returns the one record that has a prefix for its key, or nil.
func readRecord(ctx context.Context, db *pebble.DB, prefix byte) (fields []byte, err error) {
	err = scan(ctx, db, bounds(prefix), func(_, value []byte) error {
		fields = bytes.Clone(value)
		return nil
	})
	return fields, err
}

// Enlist turns a lone server's directory into a member's, in one step.
func (m *Member) Enlist(self, state []byte) error {
	s := m.store
	s.stopWriting()
	if err := s.Save(); err != nil {
		return err
	}
	batch := m.NewBatch()
	batch.SetSelf(self)
	batch.set(key(groupPrefix), state)
	batch.Commit()
	m.Self, m.State, s.member = self, state, m
	return nil
}

// Discharge lets finish change the keyspace, and then in one step stores that
// and makes the directory a lone server's again. Close the store next.
func (m *Member) Discharge(finish func() error) error {
	s := m.store
	s.stop()
	s.chores.Wait()
	m.replica = nil
	if err := finish(); err != nil {
		return err
	}
	snapshot := s.keyspace.Freeze()
	snapshot.EndsGroup = true
	if err := snapshot.Save(); err != nil {
		return err
	}
	s.lastIndex = snapshot.Index
	return nil
}

// Start begins taking snapshots.
func (m *Member) Start(ctx context.Context, replica Replica) {
	m.replica = replica
	m.store.startChores(ctx)
}

func (m *Member) save() error {
	if m.replica == nil { // nothing has been applied
		return nil
	}
	var snapshot *filter.Snapshot
	index, err := m.replica.Pause(func(state []byte) {
		snapshot = m.store.keyspace.Freeze()
		snapshot.Group = state
	})
	if err == nil {
		err = snapshot.Save()
	}
	if err != nil {
		return err
	}
	m.store.lastIndex = snapshot.Index
	return m.store.cutLog(groupLogPrefix, m.replica.Release(index))
}

// Admit returns ErrDiskFull unless there is room for an entry of that size. See [filter.Entry.Essential].
func (m *Member) Admit(size int, essential bool) error {
	return m.store.room.takeEntry(size, essential)
}

// ReadLog visits the entries from one position up to another. Their bytes are valid meanwhile.
func (m *Member) ReadLog(from, end uint64, visit func(index uint64, entry []byte) error) error {
	within := &pebble.IterOptions{LowerBound: key(groupLogPrefix, from), UpperBound: key(groupLogPrefix, end)}
	err := scan(context.Background(), m.store.db, within, func(key, value []byte) error { return visit(lastNumber(key), value) })
	if err != nil {
		return fmt.Errorf("reading the log in %s: %w", m.store.dir.name, nameDamage(err))
	}
	return nil
}

// Batch changes a member's log and its own record together. It can be used again after Commit.
type Batch struct {
	store *Store
	batch *pebble.Batch
}

// NewBatch returns an empty batch.
func (m *Member) NewBatch() Batch {
	return Batch{m.store, m.store.db.NewBatch(pebble.WithMaxRetainedSizeBytes(maxGroupSize))}
}

// SetSelf replaces the node's own record.
func (b Batch) SetSelf(self []byte) { b.set(key(selfPrefix), self) }

// SetEntry stores an entry.
func (b Batch) SetEntry(index uint64, entry []byte) {
	b.set(key(groupLogPrefix, index), entry)
	b.store.logSize.Add(int64(len(entry)) + entryOverhead)
}

// DeleteEntry removes an entry.
func (b Batch) DeleteEntry(index uint64) {
	b.store.must(b.batch.Delete(key(groupLogPrefix, index), nil))
}

func (b Batch) set(key, fields []byte) {
	op := b.batch.SetDeferred(len(key), 1+len(fields))
	copy(op.Key, key)
	copy(op.Value[len(newValue(op.Value)):], fields)
	b.store.must(op.Finish())
}

// Commit makes the batch durable. If that fails, the process ends.
func (b Batch) Commit() {
	b.store.must(b.batch.Commit(pebble.Sync))
	b.batch.Reset()
	b.store.snapshots.wake()
}
