package rebuild

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/persist"
)

func TestWritersLoseNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, s *server) {
		old, source := items("old", 5000), items("source", 50_000)
		s.add(old)
		s.begin(source)
		committed := make(chan error)
		go func() { committed <- s.commit(len(source)) }()
		var added [][]byte
		for done := false; !done; {
			batch := items(fmt.Sprint(len(added), "-"), 3)
			s.add(batch)
			added = append(added, batch...)
			s.requireHolds(batch)
			select {
			case err := <-committed:
				require.NoError(t, err)
				done = true
			default:
			}
		}
		s.requireHolds(source, added)
		s.afterCrash().requireHolds(source, added)
		assert.Less(t, s.found(old), 3)
		assert.GreaterOrEqual(t, read(s, (*filter.Filter).Capacity), uint64(len(source)*5/4))
	})
}

func TestOverlappingBatchesCountOnce(t *testing.T) {
	eachKind(t, func(t *testing.T, s *server) {
		random, source := rand.New(rand.NewPCG(3, 4)), items("source", 40_000)
		s.begin(nil)
		for sent := 0; sent < len(source); {
			from := max(0, sent-random.IntN(10_000))
			to := min(len(source), from+random.IntN(12_000))
			received, err := s.jobs.Add(s.id, uint64(from), source[from:to])
			require.NoError(t, err)
			sent = max(sent, to)
			require.EqualValues(t, sent, received)
		}
		require.NoError(t, s.commit(len(source)))
		s.requireHolds(source)
		assert.InDelta(t, len(source), read(s, (*filter.Filter).Count), 1)
	})
}

func TestOtherItemsAtAnOldOffsetFailTheJob(t *testing.T) {
	for _, at := range []int{0, 9000, 19_999} { // on disk, and in the buffer
		s, source := startBloom(t), items("source", 20_000)
		s.begin(source)
		source[at] = []byte("changed")
		_, err := s.jobs.Add(s.id, 0, source)
		require.ErrorContains(t, err, "differ from those sent before")
		require.ErrorContains(t, s.commit(len(source)), "differ from those sent before")
	}
}

func TestLosingTheKeyEndsTheJob(t *testing.T) {
	other := filter.Key{Name: "other"}
	ways := map[string]func(*server){
		"DEL":      func(s *server) { s.do(&filter.Delete{Keys: []filter.Key{orders}}) },
		"FLUSHALL": func(s *server) { s.do(&filter.Flush{Last: filter.Databases - 1}) },
		"RENAME there and back": func(s *server) {
			s.do(&filter.Rename{Transfer: filter.Transfer{From: orders, To: other}})
			s.do(&filter.Rename{Transfer: filter.Transfer{From: other, To: orders}})
		},
		"RENAME onto it": func(s *server) {
			s.do(&filter.Create{Key: other, Settings: s.defaults()})
			s.do(&filter.Rename{Transfer: filter.Transfer{From: other, To: orders, Replace: true}})
		},
		"expiry": func(s *server) {
			s.do(&filter.Expire{Key: orders, Millis: 1000, Relative: true})
			s.now.Add(1000)
		},
	}
	for name, lose := range ways {
		for _, whileCommitting := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/", whileCommitting), func(t *testing.T) {
				s, source := startBloom(t), items("source", 10)
				s.begin(source)
				s.onStaged = func() { lose(s) }
				if !whileCommitting {
					lose(s)
				}
				require.ErrorIs(t, s.commit(len(source)), filter.ErrRebuildEnded)
				_, err := s.jobs.Add(s.id, 0, source)
				require.ErrorIs(t, err, filter.ErrRebuildEnded)
				assert.Contains(t, s.jobs.Status(orders).LastError, "deleted, renamed")

				s.onStaged = nil
				s.begin(source)
				require.NoError(t, s.commit(len(source)))
				assert.Empty(t, s.jobs.Status(orders).LastError)
				s.do(&filter.Flush{})
				assert.Zero(t, s.usedMemory())
				assert.Zero(t, s.afterCrash().usedMemory())
			})
		}
	}
}

func TestJobNoticesByItselfThatItsKeyWent(t *testing.T) {
	s := startBloom(t)
	s.begin(nil)
	j, err := s.jobs.find(s.id)
	require.NoError(t, err)
	s.do(&filter.Flush{})
	require.ErrorIs(t, j.wait(), filter.ErrRebuildEnded)
	assert.False(t, s.jobs.Status(orders).Running)
}

func TestInterruptingACommit(t *testing.T) {
	for cause, interrupt := range map[error]func(*server){
		errAborted:  func(s *server) { assert.NoError(t, s.jobs.Abort(s.id, nil)) },
		errStopping: func(s *server) { s.jobs.Close() },
	} {
		s, old, source := startBloom(t), items("old", 10), items("source", 10)
		s.add(old)
		memory := s.usedMemory()
		s.begin(source)
		j, err := s.jobs.find(s.id)
		require.NoError(t, err)
		var interrupter sync.WaitGroup
		s.onStaged = func() {
			interrupter.Go(func() { interrupt(s) })
			<-j.ctx.Done()
		}
		require.ErrorIs(t, s.commit(len(source)), cause)
		interrupter.Wait()
		s.requireHolds(old)
		assert.Zero(t, s.found(source))
		assert.Equal(t, memory, s.usedMemory())
	}
}

func TestRequestsDuringACommit(t *testing.T) {
	s, source := startBloom(t), items("source", 10)
	s.begin(source)
	repeated, stagings := make(chan error), 0
	s.onStaged = func() {
		stagings++
		go func() { repeated <- s.commit(len(source)) }()
		_, err := s.jobs.Add(s.id, 10, source)
		assert.ErrorContains(t, err, "takes no more items")
		assert.ErrorIs(t, s.jobs.Begin(s.id, Options{}, s.defaults()), ErrBusy)
		assert.ErrorContains(t, s.commit(11), "the count is 11, but 10 items")
		s.keyspace.Read(func(filter.View) {
			status := s.jobs.Status(orders)
			assert.Equal(t, "committing", status.State())
			assert.EqualValues(t, 10, status.Built)
		})
	}
	require.NoError(t, s.commit(len(source)))
	require.NoError(t, <-repeated)
	assert.Equal(t, 1, stagings)
}

func TestLackOfRoomLeavesTheOldFilter(t *testing.T) {
	s, old, source := startBloom(t), items("old", 10), items("source", 100_000)
	s.add(old)
	memory := s.usedMemory()

	s.begin(source)
	s.keyspace.SetMaxMemory(memory + 100<<10)
	err := s.commit(len(source))
	require.ErrorIs(t, err, filter.ErrNoMemory)
	require.ErrorContains(t, err, "for 125000 items")

	s.spoolErr = persist.ErrDiskFull
	s.begin(nil)
	_, err = s.jobs.Add(s.id, 0, source)
	require.ErrorIs(t, err, persist.ErrDiskFull)

	s.requireHolds(old)
	assert.Equal(t, memory, s.usedMemory())
}

func TestFilterThatCannotGrowKeepsItsRoom(t *testing.T) {
	eachKind(t, func(t *testing.T, s *server) {
		settings := s.defaults()
		settings.Capacity, settings.Expansion = 50_000, 0
		s.do(&filter.Create{Key: orders, Settings: settings})
		room := read(s, (*filter.Filter).Capacity)
		for range 3 {
			s.begin(items("source", 10))
			require.NoError(t, s.commit(10))
			assert.Equal(t, room, read(s, (*filter.Filter).Capacity))
		}
		after := read(s, (*filter.Filter).Settings)
		assert.Zero(t, after.Expansion)
		assert.NotEqual(t, settings.Salt, after.Salt)
	})
}

func TestJobsAndOutcomesAreBounded(t *testing.T) {
	s := startBloom(t)
	id := func(i int) ID { return ID{filter.Key{Name: strconv.Itoa(i)}, filter.Bloom, "job"} }
	for i := range maxJobs {
		require.NoError(t, s.jobs.Begin(id(i), Options{}, s.defaults()))
	}
	require.ErrorIs(t, s.jobs.Begin(id(maxJobs), Options{}, s.defaults()), ErrBusy)

	s.jobs.SetSource(orders, func(filter.Kind) error { return nil })
	s.jobs.NoteFailure(s.id, errors.New("kept"))
	for i := range 2 * maxOutcomes {
		s.jobs.NoteFailure(id(i), errors.New("many"))
	}
	assert.Len(t, s.jobs.outcomes, maxOutcomes+1)
	assert.Equal(t, "kept", s.jobs.Status(orders).LastError)
}
