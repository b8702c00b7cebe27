package persist

import (
	"context"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/filter"
)

// Member is the storage of one node of a group: the group's log in place of a
// lone server's, and two records. What their bytes mean is the group's business.
type Member struct {
	// Self is the node's own record. It is nil until the directory has joined a group.
	Self []byte
	// State is the group's, as it was at the stored snapshot.
	State []byte

	*parts
	// leaveLoneRole hands over a directory that is still a lone server's, with its whole log in a snapshot.
	leaveLoneRole func(*Member) error
	replica       Replica // nil before Start and after LeaveGroup, when no entry applies
	snapshotIndex uint64  // the keyspace's position in the stored snapshot
}

// Replica applies a member's log.
type Replica interface {
	// Pause calls freeze between two entries, with the group's state there, and returns that position.
	Pause(freeze func(state []byte)) (index uint64, _ error)
	// Release follows a snapshot at index, and returns the first entry that must be kept.
	Release(index uint64) (keep uint64)
}

// JoinGroup turns a lone server's directory into a member's, in one step. Self must be nil.
func (m *Member) JoinGroup(self, state []byte) error {
	if err := m.leaveLoneRole(m); err != nil {
		return err
	}
	batch := m.NewBatch()
	batch.SetSelf(self)
	batch.set(key(groupPrefix), state)
	batch.Commit()
	m.Self, m.State = self, state
	return nil
}

// LeaveGroup lets finish change the keyspace, and then in one step stores that
// and makes the directory a lone server's again. Close the store next.
func (m *Member) LeaveGroup(finish func() error) error {
	m.snapshots.stop()
	m.replica = nil
	if err := finish(); err != nil {
		return err
	}
	snapshot := m.keyspace.Freeze()
	snapshot.EndsGroup = true
	if err := snapshot.Save(); err != nil {
		return err
	}
	m.snapshotIndex = snapshot.Index
	return nil
}

// Start begins taking snapshots. Once ctx has ended, a write that is stuck on a full disk ends the process.
func (m *Member) Start(ctx context.Context, replica Replica) {
	m.snapshots.saving.Lock()
	m.replica = replica
	m.snapshots.saving.Unlock()
	m.snapshots.start(ctx)
}

// ReserveSpace returns ErrDiskFull unless there is space for an entry of that
// size. It does not wait for the disk. See [filter.Entry.Essential].
func (m *Member) ReserveSpace(size int, essential bool) error {
	return m.db.budget.TakeCached(entrySpace(size, essential))
}

// NearlyFull reports whether ReserveSpace refuses adds, or soon will. It does not wait for the disk.
func (m *Member) NearlyFull() bool { return m.db.budget.NearlyFull() }

// ReadLog visits the entries from one position up to another. Their bytes are valid meanwhile.
func (m *Member) ReadLog(from, end uint64, visit func(index uint64, entry []byte) error) error {
	within := &pebble.IterOptions{LowerBound: key(groupLogPrefix, from), UpperBound: key(groupLogPrefix, end)}
	err := scan(context.Background(), m.db.pebble, within, func(key, value []byte) error { return visit(lastNumber(key), value) })
	if err != nil {
		return fmt.Errorf("reading the log in %s: %w", m.db.dir.name, nameDamage(err))
	}
	return nil
}

// memberRole is the side of a Member that its Store sees.
type memberRole struct{ *Member }

// Append refuses, as a member's entries go through its group.
func (memberRole) Append(*filter.Entry, func(*filter.Tx)) error { return ErrClosed }

func (m memberRole) snapshot() error {
	if m.replica == nil {
		return nil
	}
	var snapshot *filter.Snapshot
	index, err := m.replica.Pause(func(state []byte) {
		snapshot = m.keyspace.Freeze()
		snapshot.Group = state
	})
	if err == nil {
		err = snapshot.Save()
	}
	if err != nil {
		return err
	}
	m.snapshotIndex = snapshot.Index
	return m.db.cutLog(groupLogPrefix, m.replica.Release(index))
}

func (m memberRole) close() error {
	m.snapshots.stop()
	m.saveBeforeClose()
	return m.db.close(m.snapshotIndex, m.lossUnrecorded)
}

// Batch changes a member's log and its own record together. It can be used again after Commit.
type Batch struct {
	db        *database
	snapshots *snapshotter
	batch     *pebble.Batch
}

// NewBatch returns an empty batch.
func (m *Member) NewBatch() Batch { return Batch{m.db, m.snapshots, m.db.newBatch()} }

// SetSelf replaces the node's own record.
func (b Batch) SetSelf(self []byte) { b.set(key(selfPrefix), self) }

// SetEntry stores an entry.
func (b Batch) SetEntry(index uint64, entry []byte) {
	b.set(key(groupLogPrefix, index), entry)
	b.snapshots.logGrew(entryCost(entry))
}

// DeleteEntry removes an entry.
func (b Batch) DeleteEntry(index uint64) {
	b.db.mustWrite(b.batch.Delete(key(groupLogPrefix, index), nil))
}

// set builds the value inside the batch, which saves a copy.
func (b Batch) set(key, fields []byte) {
	op := b.batch.SetDeferred(len(key), 1+len(fields))
	copy(op.Key, key)
	copy(op.Value[len(newValue(op.Value)):], fields)
	b.db.mustWrite(op.Finish())
}

// Commit makes the batch durable. If that fails, the process ends.
func (b Batch) Commit() {
	b.db.mustWrite(b.batch.Commit(pebble.Sync))
	b.batch.Reset()
	b.db.budget.Refresh() // ReserveSpace does not measure the disk itself.
	b.snapshots.wake()
}
