package rebuild

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/crashfs"
)

func TestCrashAfterEachStep(t *testing.T) {
	for name, snapshots := range map[string]bool{"from the log": false, "from snapshots": true} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, s *server) { crashAfterEachStep(t, s, snapshots) })
		})
	}
}

func crashAfterEachStep(t *testing.T, s *server, snapshots bool) {
	old, source, early, late := items("old", 500), items("source", 20_000), items("early", 100), items("late", 100)
	s.add(old)
	memory := s.usedMemory()
	var disks []*crashfs.FS
	crash := func() {
		if snapshots {
			assert.NoError(t, s.Save())
		}
		disks = append(disks, s.disk())
	}
	s.begin(nil)
	s.add(early)
	crash()
	s.begin(source)
	crash()
	s.onStaged = func() {
		s.add(late)
		crash()
	}
	require.NoError(t, s.commit(len(source)))
	crash()

	for step, disk := range disks[:3] {
		after := start(t, disk, s.id.Kind)
		after.requireHolds(old, early)
		assert.Less(t, after.found(source), 3, "step %d", step)
		assert.Equal(t, memory, after.usedMemory(), "step %d", step)
		assert.ErrorContains(t, after.commit(len(source)), "lost in a restart")
		after.begin(source)
		require.NoError(t, after.commit(len(source)))
		after.afterCrash().requireHolds(source)
	}
	after := start(t, disks[3], s.id.Kind)
	after.requireHolds(source, early, late)
	assert.Zero(t, after.found(old))
	assert.Equal(t, s.usedMemory(), after.usedMemory())
	assert.NoError(t, after.commit(len(source)), "a repeated COMMIT")
	assert.Error(t, after.commit(len(source)+1))

	after.begin(source)
	assert.Error(t, after.afterCrash().commit(len(source)), "the next night's job was lost, though its name and count match")
}

func TestUnbuiltIsDurableAndKeepsAdds(t *testing.T) {
	eachKind(t, func(t *testing.T, s *server) {
		first, second, third, never := items("first", 70_000), items("second", 10), items("third", 10), items("never", 100)
		s.begin(items("lost", 10))
		s.add(first)
		require.NoError(t, s.jobs.Abort(s.id, nil))
		require.NoError(t, s.Save())
		s.add(second)

		s = s.afterCrash()
		assert.Equal(t, filter.Unbuilt, read(s, (*filter.Filter).State))
		s.requireHolds(never)
		s.add(third)
		s.begin(nil)
		require.NoError(t, s.commit(0))

		s = s.afterCrash()
		s.requireHolds(first, second, third)
		assert.Zero(t, s.found(never))
	})
}

func TestCrashAfterTrimmingTheJournal(t *testing.T) {
	eachKind(t, func(t *testing.T, s *server) {
		source, during := items("source", 10), items("during", trimItems+5000)
		s.add(source)
		s.begin(source)
		s.add(during)
		require.NoError(t, s.Save())
		var held int64
		s.onStaged = func() { held = read(s, func(f *filter.Filter) int64 { return f.Memory() }) }
		require.NoError(t, s.commit(len(source)))
		s.afterCrash().requireHolds(source, during)

		plain := start(t, crashfs.New(), s.id.Kind)
		plain.add(source)
		plain.add(during)
		assert.Less(t, held-plain.usedMemory(), int64(256<<10), "the journal has moved to disk")
	})
}

func TestReplayMatchesAFilterThatCaughtUp(t *testing.T) {
	image := func(f *filter.Filter) []byte {
		bytes := []byte{}
		for uint64(len(bytes)) < f.DumpSize() {
			bytes = append(bytes, f.DumpBytes(uint64(len(bytes)))...)
		}
		return append(bytes, f.DumpHeader()...)
	}
	eachKind(t, func(t *testing.T, s *server) {
		// There are enough to grow the filter, and repeats, which a cuckoo filter counts.
		source, whileStoring, last := items("source", 2000), items("stored", 3*sliceItems+7), items("last", 700)
		s.begin(source)
		s.onStaged = func() {
			s.add(whileStoring)
			s.add(source)
		}
		s.onInstall = func() {
			assert.NoError(t, s.Save())
			s.add(last)
		}
		require.NoError(t, s.commit(len(source)))
		s.requireHolds(source, whileStoring, last)
		for _, from := range []string{"the log", "a snapshot"} {
			after := s.afterCrash()
			assert.Equal(t, read(s, image), read(after, image), from)
			assert.Equal(t, s.usedMemory(), after.usedMemory(), from)
			require.NoError(t, s.Save())
		}
	})
}
