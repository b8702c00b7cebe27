package rebuild

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
)

func (s *server) beginFrom(digest string, source ...[][]byte) uint64 {
	require.NoError(s.t, s.jobs.Begin(s.id, Options{Source: digest, ErrorRate: 1e-7}, s.defaults()))
	count, err := s.jobs.Add(s.id, 0, slices.Concat(source...))
	require.NoError(s.t, err)
	return count
}

func (s *server) missed() uint64 {
	return read(s, func(f *filter.Filter) uint64 {
		rebuilt, _ := f.Rebuilt()
		return rebuilt.Missed
	})
}

func TestMissedCountsOnlyWhatNoWriterAdded(t *testing.T) {
	eachKind(t, func(t *testing.T, s *server) {
		old, added, late, skipped := items("old", 900), items("added", 20), items("late", 30), items("skipped", 7)
		require.NoError(t, s.jobs.Commit(s.id, s.beginFrom("db/id", old), CommitOptions{}))
		require.Zero(t, s.missed())

		s.add(added)
		count := s.beginFrom("db/id", old, added, items("form", 20), late, skipped)
		s.add(late)
		require.NoError(t, s.jobs.Commit(s.id, count, CommitOptions{Forms: 20}))
		require.EqualValues(t, 7, s.afterCrash().missed())
	})
}

func TestOldFormsHideNoMissedItems(t *testing.T) {
	s := startBloom(t)
	old, forms := items("old", 100), items("form", 100)
	require.NoError(t, s.jobs.Commit(s.id, s.beginFrom("db/id", old, forms), CommitOptions{Forms: 100}))
	require.NoError(t, s.jobs.Commit(s.id, s.beginFrom("db/id", old, forms, items("skipped", 7)), CommitOptions{Forms: 100}))
	require.EqualValues(t, 7, s.missed())
}

func TestTheWrongColumnNeedsForce(t *testing.T) {
	s := startBloom(t)
	ids := items("id", 100)
	require.NoError(t, s.jobs.Commit(s.id, s.beginFrom("monday/id", items("earlier", 100)), CommitOptions{}))
	require.NoError(t, s.jobs.Commit(s.id, s.beginFrom("tuesday/id", ids), CommitOptions{}), "the same column")
	require.NoError(t, s.jobs.Commit(s.id, s.beginFrom("tuesday/renamed", ids), CommitOptions{}), "the same items")

	count := s.beginFrom("tuesday/name", items("name", 98), ids[:2])
	require.ErrorIs(t, s.jobs.Commit(s.id, count, CommitOptions{}), ErrUnrelated)
	s.requireHolds(ids)
	require.NoError(t, s.jobs.Commit(s.id, count, CommitOptions{Force: true}))
}
