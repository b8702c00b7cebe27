package persist

import (
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/filter"
)

// fakeLog is a logWriter's environment, whose fsyncs end when the test says.
type fakeLog struct {
	fsyncs    chan struct{}
	committed [][]uint64
	applied   []uint64
}

func (f *fakeLog) env() logEnv {
	return logEnv{
		reserve: func(int, bool) error { return nil },
		yield:   func() {},
		commit: func(batch []*request) {
			<-f.fsyncs
			var indexes []uint64
			for _, r := range batch {
				indexes = append(indexes, r.index)
			}
			f.committed = append(f.committed, indexes)
		},
		apply: func(batch []*request) {
			for _, r := range batch {
				f.applied = append(f.applied, r.index)
				r.acknowledge()
			}
		},
	}
}

func TestEntriesShareAnFsyncAndApplyOnlyAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &fakeLog{fsyncs: make(chan struct{})}
		w := startLogWriter(log.env(), 10)
		var callers sync.WaitGroup
		for range 4 {
			// Append's pool is shared with other tests, and must not get a channel that was made in a bubble.
			r := &request{done: make(chan struct{}, 1)}
			assert.NoError(t, w.enqueue(r))
			callers.Go(func() { <-r.done })
			synctest.Wait()
		}
		assert.Empty(t, log.applied)

		log.fsyncs <- struct{}{}
		synctest.Wait()
		assert.Equal(t, []uint64{11}, log.applied)

		log.fsyncs <- struct{}{}
		callers.Wait()
		assert.Equal(t, uint64(14), w.stop())
		assert.Equal(t, [][]uint64{{11}, {12, 13, 14}}, log.committed)
		assert.Equal(t, []uint64{11, 12, 13, 14}, log.applied)
	})
}

func TestRefusedEntriesTakeNoPosition(t *testing.T) {
	log := &fakeLog{fsyncs: make(chan struct{})}
	close(log.fsyncs)
	env := log.env()
	env.reserve = func(_ int, essential bool) error {
		if essential {
			return nil
		}
		return ErrDiskFull
	}
	w := startLogWriter(env, 0)
	deletion := &filter.Entry{Mutations: []filter.Mutation{&filter.Delete{Keys: []filter.Key{named("a")}}}}
	assert.ErrorIs(t, w.Append(&filter.Entry{Mutations: []filter.Mutation{add("a", bloomOf(10), items(0, 1))}}, nil), ErrDiskFull)
	assert.NoError(t, w.Append(deletion, nil))
	assert.Equal(t, uint64(1), w.stop())
	assert.ErrorIs(t, w.Append(deletion, nil), ErrClosed)
	assert.Equal(t, []uint64{1}, log.applied)
}
