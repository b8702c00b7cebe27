package guard

import (
	"context"
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCreateFollowsTheFiltersKind(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	require.NoError(t, p.Create(t.Context(), nil, 50, 51))
	assert.Equal(t, true, w.do(w.weir, "BF.EXISTS", "f", 51))

	w.do(w.weir, "DEL", "f")
	w.do(w.weir, "CF.RESERVE", "f", 100)
	w.do(w.weir, "GUARD.TRUST", "f")
	require.NoError(t, p.Create(t.Context(), nil, 60))
	require.NoError(t, p.Delete(t.Context(), nil, 60))
	assert.EqualValues(t, 1, w.do(w.weir, "CF.COUNT", "f", 60))
	assert.EqualValues(t, 1, w.info("trusted"))
}

func TestCreateWithoutAFilterClearsMarks(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	w.do(w.weir, "DEL", "f")
	r := p.read(1)
	p.query(1).reply(nil)
	r.gives(rows{})
	require.NoError(t, p.Create(t.Context(), nil, 1))
	p.fill(1, "new")
	assert.EqualValues(t, 0, w.do(w.weir, "EXISTS", "f"))
}

func TestFullFilterAbortsACreate(t *testing.T) {
	for _, protocol := range []int{2, 3} {
		for _, reserve := range [][]any{{"BF.RESERVE", "f", 0.001, 8, "NONSCALING"}, {"CF.RESERVE", "f", 8, "EXPANSION", 0}} {
			t.Run(fmt.Sprint(reserve[0], protocol), func(t *testing.T) {
				w := newWorld(t)
				w.do(w.weir, "DEL", "f")
				w.do(w.weir, reserve...)
				client := redis.NewClient(&redis.Options{Addr: w.weir.Options().Addr, Protocol: protocol})
				defer client.Close()
				p := w.process(func(c *Config) { c.Weir = client })
				ids := make([]int, 500)
				for i := range ids {
					ids[i] = i
				}
				err := p.Create(t.Context(), func(context.Context) error { panic("committed") }, ids...)
				assert.ErrorContains(t, err, "full")
				assert.NotErrorIs(t, err, ErrUnannounced)
			})
		}
	}
}

func TestFailedSecondAddIsReportedAndCanBeRepeated(t *testing.T) {
	w := newWorld(t)
	a, b := w.process(), w.process()
	assert.ErrorIs(t, a.Create(t.Context(), func(context.Context) error {
		r := b.read(50)
		b.query(50).reply(nil)
		r.gives(rows{})
		return a.config.Weir.Close()
	}, 50), ErrUnannounced)
	require.NoError(t, b.Create(t.Context(), nil, 50))
	b.fill(50, "new")
}

func TestCommitOfUnknownOutcomeStillEvicts(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	p.fill(1, "first")
	ctx, cancel := context.WithCancel(t.Context())
	assert.Equal(t, errDatabase, p.Update(ctx, func(context.Context) error { cancel(); return errDatabase }, 1))
	p.fill(1, "second")
	assert.Panics(t, func() { _ = p.Update(t.Context(), func(context.Context) error { panic("boom") }, 1) })
	p.fill(1, "third")
}

func TestUpdateBringsBackARow(t *testing.T) {
	const marked, dropped = 1, 50 // the filter still has the first, and lacks the second
	w := newWorld(t)
	p := w.process()
	r := p.read(marked, dropped)
	p.query(marked).reply(nil)
	r.gives(rows{})

	require.NoError(t, p.Update(t.Context(), func(context.Context) error {
		assert.Equal(t, true, w.do(w.weir, "BF.EXISTS", "f", dropped), "a crash after the commit must not lose the id")
		early := p.read(marked, dropped)
		p.query(marked, dropped).reply(nil)
		early.gives(rows{})
		return nil
	}, marked, dropped))
	p.fill(marked, "back")
	p.fill(dropped, "back")
}

func TestUpdatesStoreOneCopyInACuckooFilter(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	w.do(w.weir, "DEL", "f")
	w.do(w.weir, "CF.RESERVE", "f", 100)
	for range 3 {
		require.NoError(t, p.Update(t.Context(), func(context.Context) error { return nil }, 1))
	}
	assert.EqualValues(t, 1, w.do(w.weir, "CF.COUNT", "f", 1))
}

func TestUpdateCommitsAndEvictsWithoutWeir(t *testing.T) {
	w := newWorld(t)
	writer, reader := w.process(), w.process()
	reader.fill(1, "old")
	require.NoError(t, writer.config.Weir.Close())
	committed := false
	err := writer.Update(t.Context(), func(context.Context) error { committed = true; return nil }, 1)
	assert.ErrorIs(t, err, ErrUnannounced)
	assert.True(t, committed)
	reader.fill(1, "new")
	assert.NoError(t, writer.Delete(t.Context(), nil, 1))
}

func TestCreateReachesARebuildThatBeganBeforeItsCommit(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	require.NoError(t, p.Create(t.Context(), func(context.Context) error {
		w.do(w.weir, "BF.REBUILD", "f", "BEGIN", "job")
		w.do(w.weir, "BF.REBUILD", "f", "ADD", "job", 0, 1) // the source lacks the uncommitted row
		return nil
	}, 50))
	w.do(w.weir, "BF.REBUILD", "f", "COMMIT", "job", 1, "FORCE")
	p.fill(50, "new")
}
