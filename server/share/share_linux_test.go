package share

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/sharing"
	"github.com/weir/weir/internal/testing/memlog"
)

type fixture struct {
	*testing.T
	*Hub
	keyspace *filter.Keyspace
	marker   string
}

func newFixture(t *testing.T, maxFiles int, until clock.Time) fixture {
	f := fixture{T: t, keyspace: memlog.Keyspace(t), marker: filepath.Join(t.TempDir(), "shared")}
	f.Hub = New(Options{
		Keyspace: f.keyspace, Markers: []string{f.marker}, MaxFiles: maxFiles,
		CurrentUntil: func(filter.Key) clock.Time { return until },
	})
	t.Cleanup(f.Close)
	return f
}

func key(i int) filter.Key { return filter.Key{Name: fmt.Sprint(i)} }

func (f fixture) add(key filter.Key, capacity uint64) {
	settings := filter.Settings{Capacity: capacity, ErrorRate: 0.01, Expansion: 2}
	_, err := f.keyspace.Do(&filter.Add{Key: key, Settings: settings, Items: [][]byte{[]byte("x")}})
	require.NoError(f, err)
}

func (f fixture) open(client int, key filter.Key) (header *sharing.Header, _ error) {
	err := f.Open(int64(client), key, func(description []byte, _ []int) error {
		d, err := sharing.Decode(description)
		header = &sharing.Headers(f.headers.mapping.Bytes)[d.Header]
		return err
	})
	return header, err
}

func (f fixture) fileCount() int {
	f.moving.Lock()
	defer f.moving.Unlock()
	return len(f.files)
}

func TestDescriptorsAreLimitedAndComeBack(t *testing.T) {
	f := newFixture(t, 4, clock.Forever)
	for i, capacity := range []uint64{100, 100_000, 5_000_000, 100} {
		f.add(key(i), capacity)
	}
	require.NoFileExists(t, f.marker)
	for client := range 30 { // Clients of one key share its file.
		_, err := f.open(client, key(client%3))
		require.NoError(t, err)
	}
	require.FileExists(t, f.marker)
	_, err := f.open(30, key(3))
	require.ErrorIs(t, err, errTooManyFiles)

	for client := range 30 {
		f.Leave(int64(client))
	}
	f.sweep()
	require.Equal(t, 1, f.fileCount(), "the large filter keeps its file")
	f.keyspace.Read(func(v filter.View) {
		for i := range 3 {
			require.True(t, v.At(key(i)).Bloom().Contains([]byte("x")))
		}
	})
	_, err = f.keyspace.Do(&filter.Delete{Keys: []filter.Key{key(2)}})
	require.NoError(t, err)
	f.sweep()
	require.Zero(t, f.fileCount())
	_, err = f.open(30, key(3))
	require.NoError(t, err)
}

func TestAHeaderHasTheGatesTimeForOneTermAtMost(t *testing.T) {
	for _, until := range []clock.Time{0, 12345, clock.Forever} {
		header, err := newFixture(t, 4, until).open(1, key(0))
		require.NoError(t, err)
		got := clock.Time(header.CurrentUntil.Load())
		require.LessOrEqual(t, got, min(until, clock.Now().Add(term)))
		require.True(t, got == until || until == clock.Forever && got > 0)
	}
}

func TestOnlySettingBitsLeavesReadersUndisturbed(t *testing.T) {
	f := newFixture(t, 4, clock.Forever)
	f.add(key(0), 100)
	header, err := f.open(1, key(0))
	require.NoError(t, err)
	writes := header.Writes.Load()
	f.add(key(0), 100)
	f.add(key(1), 100)
	require.Equal(t, writes, header.Writes.Load())

	entry := &filter.Entry{Mutations: []filter.Mutation{&filter.Delete{Keys: []filter.Key{key(0)}}}}
	require.NoError(t, f.keyspace.Commit(entry, func(tx *filter.Tx) {
		tx.Next()
		require.Equal(t, writes+1, header.Writes.Load(), "odd until the entry ends")
	}))
	require.Equal(t, writes+2, header.Writes.Load())
}

func TestASuccessorWaitsForOneTerm(t *testing.T) {
	f := newFixture(t, 4, clock.Forever)
	require.NoError(t, f.leaveMarkers())
	began := time.Now()
	f.AwaitPredecessor()
	require.GreaterOrEqual(t, time.Since(began), term)
	require.NoFileExists(t, f.marker)
}
