package rebuild

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/dump"
	"github.com/weir/weir/internal/testing/crashfs"
)

// dumpAndLoad replaces the filter with its own dump.
func (s *server) dumpAndLoad() {
	var cursors dump.Cursors
	var own dump.Cursor
	loads := []filter.Mutation{&filter.Delete{Keys: []filter.Key{orders}}}
	s.keyspace.Read(func(v filter.View) {
		for request := (dump.Request{Name: []byte(orders.Name), Kind: s.id.Kind}); ; {
			chunk, err := cursors.Next(v, request, &own)
			require.NoError(s.t, err)
			if chunk.Iterator == 0 {
				return
			}
			load, err := dump.Load(orders, s.id.Kind, chunk.Data)
			require.NoError(s.t, err)
			loads, request.Iterator = append(loads, load), chunk.Iterator
		}
	})
	for _, m := range loads {
		s.do(m)
	}
}

func TestTurningFoldingOnLosesNoAdd(t *testing.T) {
	eachKind(t, func(t *testing.T, s *server) {
		s.do(&filter.BeginRebuild{Key: orders, Settings: s.defaults(), DeclareOnly: true})
		s.add(items("Unbuilt", 600))
		s.begin(nil)
		s.add(items("Early", 10))
		require.NoError(t, s.jobs.Fold(s.id))
		s.add(items("During", 10))
		require.NoError(t, s.Save())

		s = s.afterCrash() // the journal lasts, so the next job must fold too
		s.begin(items("Source", 2000))
		s.onStaged = func() { s.add(items("Late", 10)) }
		require.NoError(t, s.commit(2000))
		check := func(s *server) {
			s.requireHolds(items("Unbuilt", 600), items("Early", 10), items("DURING", 10), items("sourcé", 2000), items("LATE", 10))
			assert.Zero(t, s.found(items("Other", 100)))
		}
		check(s)
		check(s.afterCrash())
		require.NoError(t, s.Save())
		check(s.afterCrash())
		s.dumpAndLoad()
		check(s)
		check(s.afterCrash())

		s.onStaged = nil
		s.begin(items("Next", 2000))
		s.add(items("Added", 10))
		require.NoError(t, s.commit(2000))
		s.requireHolds(items("NEXT", 2000), items("ADDED", 10))
	})
}

func TestAFailedRebuildLeavesTheFilterUnfolded(t *testing.T) {
	eachKind(t, func(t *testing.T, s *server) {
		s.add(items("Old", 10))
		require.NoError(t, s.jobs.Begin(s.id, Options{Fold: true}, s.defaults()))
		s.add(items("During", 10))
		require.NoError(t, s.jobs.Abort(s.id, nil))
		s.requireHolds(items("Old", 10), items("During", 10))
		assert.False(t, read(s, (*filter.Filter).WillFold))
	})
}

func TestDeletingAnUnfoldedAddSparesTheRowThatFoldsAlike(t *testing.T) {
	s := start(t, crashfs.New(), filter.Cuckoo)
	s.begin(nil)
	s.add(items("User", 1))
	require.NoError(t, s.jobs.Fold(s.id))
	s.begin(items("user", 1))
	require.NoError(t, s.commit(1))
	s.do(&filter.DeleteItems{Key: orders, Items: items("User", 1)})
	s.requireHolds(items("user", 1))

	s.begin(items("user", 1))
	require.NoError(t, s.commit(1))
	s.do(&filter.DeleteItems{Key: orders, Items: items("user", 1)})
	assert.Zero(t, s.found(items("user", 1)), "after the next rebuild a delete removes its copy")
}
