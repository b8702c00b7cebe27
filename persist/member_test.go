package persist

import (
	"bytes"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
)

// fixedReplica has the same state at every snapshot, and keeps its whole log.
type fixedReplica struct{ state []byte }

func (r fixedReplica) Pause(freeze func(state []byte)) (uint64, error) {
	freeze(r.state)
	return 0, nil
}

func (fixedReplica) Release(uint64) uint64 { return 1 }

// startMember returns a member's storage without a group. It stops when the test ends.
func startMember(t *testing.T, fs vfs.FS) (*Member, *running) {
	s, err := Open(Options{Dir: testDir, FS: fs})
	require.NoError(t, err)
	keyspace := filter.New(s, 1<<30, testClock)
	m, err := s.RecoverMember(t.Context(), keyspace)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, s.Close())
		keyspace.Close()
	})
	require.NoError(t, m.JoinGroup([]byte("self"), []byte("state")))
	m.Start(t.Context(), fixedReplica{[]byte("part of a large write, with item-1")})
	return m, &running{Store: s, t: t}
}

func TestAMembersBackupHoldsEveryWriteAndNoItem(t *testing.T) {
	m, store := startMember(t, vfs.NewMem())
	keyspace := m.keyspace
	entry := &filter.Entry{MemoryLimit: 1 << 30, Mutations: []filter.Mutation{add("a", bloomOf(1000), items(0, 100))}}
	batch := m.NewBatch()
	batch.SetEntry(1, entry.Append(nil))
	batch.Commit()
	keyspace.Apply(1, entry, nil)

	backup := store.backup()
	assert.False(t, bytes.Contains(backup, []byte("item-")))
	fs := vfs.NewMem()
	require.NoError(t, restore(t, fs, backup))
	assert.Equal(t, distrusted(describe(keyspace)), describe(start(t, fs).keyspace))
}
