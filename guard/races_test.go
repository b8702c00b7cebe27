package guard

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each test here replays one schedule, a step to a line.

func TestCallersShareOneLoad(t *testing.T) {
	w := newWorld(t)
	a, b := w.process(), w.process()
	q, first, joined, elsewhere := crowd(a, b)
	q.reply(rows{1: "one"})
	for _, r := range []*read{first, joined, elsewhere} {
		r.gives(rows{1: "one"})
	}
	assert.EqualValues(t, 1, w.info("load"))
}

func TestNotFoundIsNotTakenFromAnEarlierLoad(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	early := p.read(1)
	q := p.query(1) // sees no row
	require.NoError(t, p.Create(t.Context(), nil, 1))
	late := p.read(1)
	p.awaitCallers(1, 2)
	q.reply(nil)
	early.gives(rows{})
	p.query(1).reply(rows{1: "new"}) // and the early load left no mark
	late.gives(rows{1: "new"})
}

func TestCreateClearsAMarkLeftBeforeItsCommit(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	require.NoError(t, p.Create(t.Context(), func(context.Context) error {
		r := p.read(50)
		p.query(50).reply(nil) // the first add lets it past the filter
		r.gives(rows{})
		assert.EqualValues(t, 1, w.info("marks"))
		return nil
	}, 50))
	p.fill(50, "new")
}

func TestCacheIsCheckedAgainAfterWinningALease(t *testing.T) {
	w := newWorld(t)
	a, b := w.process(), w.process()
	check := b.toWeir.hold("guard.check")
	slow := b.read(1)
	receive(w, check.reached) // b has missed the cache
	a.fill(1, "one")
	close(check.open)
	slow.gives(rows{1: "one"})
	assert.EqualValues(t, 2, w.info("load"))
	assert.Zero(t, w.info("leases"))
	assert.EqualValues(t, 2, w.do(w.cache, "HLEN", "guard:f:1"), "no claim is left")
}

func TestLoadRacingWithAChangeCachesNothing(t *testing.T) {
	for name, after := range map[string]rows{"update": {1: "new"}, "update, then flush": {1: "new"}, "delete": {}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			p, writer := w.process(), w.process()
			early := p.read(1)
			q := p.query(1) // sees the old row
			if name == "delete" {
				require.NoError(t, writer.Delete(t.Context(), nil, 1))
			} else {
				require.NoError(t, writer.Update(t.Context(), nil, 1))
			}
			if name == "update, then flush" {
				w.do(w.cache, "FLUSHALL")
			}
			late := p.read(1)
			p.awaitCallers(1, 2)
			q.reply(rows{1: "old"})
			early.gives(rows{1: "old"})
			p.query(1).reply(after)
			late.gives(after)
			writer.read(1).gives(after)
		})
	}
}

func TestALaterClaimDoesNotReviveAnEarlierOne(t *testing.T) {
	w := newWorld(t)
	a, b := w.process(), w.process()
	b.toWeir.broken.Store(true) // so b needs no lease
	early := a.read(1)
	old := a.query(1)
	require.NoError(t, a.Update(t.Context(), nil, 1))
	late := b.read(1)
	current := b.query(1)
	old.reply(rows{1: "old"})
	early.gives(rows{1: "old"})
	current.reply(rows{1: "new"})
	late.gives(rows{1: "new"})
	a.read(1).gives(rows{1: "new"})
}

func TestCancellingOneCallerFailsNoOther(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	starter := p.read(1)
	q := p.query(1)
	joined := p.read(1)
	p.awaitCallers(1, 2)
	starter.cancel()
	assert.ErrorIs(t, starter.fails(), context.Canceled)
	assert.NoError(t, q.ctx.Err())
	q.reply(rows{1: "one"})
	joined.gives(rows{1: "one"})
}

func TestALoadThatOutlastsItsCallersStillFillsTheCache(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	r := p.read(1)
	q := p.query(1)
	r.cancel()
	assert.Error(t, r.fails())
	q.reply(rows{1: "one"})
	p.awaitIdle()
	p.read(1).gives(rows{1: "one"})
}

func TestJoiningAFlightThatHasGivenUp(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	w.do(w.weir, "GUARD.CHECK", "f", "other", 1)
	wait := p.toWeir.hold("guard.wait")
	first := p.read(1)
	receive(w, wait.reached)
	first.cancel()
	assert.Error(t, first.fails())
	second := p.read(1)
	p.awaitCallers(1, 1)
	w.do(w.weir, "GUARD.DONE", "f", "other", "FAILED", 1)
	close(wait.open)
	p.query(1).reply(rows{1: "one"})
	second.gives(rows{1: "one"})
}

func TestOverlappingBatchesDoNotDeadlock(t *testing.T) {
	w := newWorld(t)
	a, b := w.process(), w.process()
	w.do(w.weir, "GUARD.CHECK", "f", "other", 2)
	readA := a.read(1, 2)
	queryA := a.query(1) // a holds 1, and is to wait for 2
	w.do(w.weir, "GUARD.DONE", "f", "other", "FAILED", 2)
	readB := b.read(1, 2)
	queryB := b.query(2) // b holds 2, and is to wait for 1
	waiting := a.toWeir.notice("guard.wait")
	queryA.reply(rows{1: "one"})
	receive(w, waiting)
	assert.EqualValues(t, 1, w.info("leases"), "a holds nothing while it waits")
	queryB.reply(rows{2: "two"})
	readA.gives(rows{1: "one", 2: "two"})
	readB.gives(rows{1: "one", 2: "two"})
}

func TestStaleValueIsServedWhileOneCallerRefreshes(t *testing.T) {
	w := newWorld(t)
	a, b := w.process(), w.process()
	a.fill(1, "old")
	w.makeStale("1")
	a.read(1).gives(rows{1: "old"})
	refresh := a.query(1)
	a.read(1).gives(rows{1: "old"})
	b.read(1).gives(rows{1: "old"})
	b.awaitIdle()
	refresh.reply(rows{1: "new"})
	a.awaitIdle()
	b.read(1).gives(rows{1: "new"})
	assert.EqualValues(t, 2, w.info("load"))
}

func TestRefreshDropsARowThatIsGone(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	p.fill(1, "one")
	p.fill(2, "two")
	w.makeStale("1")
	w.makeStale("2")
	w.do(w.weir, "GUARD.CHECK", "f", "other", 2)
	w.do(w.weir, "GUARD.DONE", "f", "other", "MISSING", 2)
	p.read(1, 2).gives(rows{1: "one", 2: "two"})
	p.query(1).reply(nil)
	p.awaitIdle()
	p.read(1, 2).gives(rows{})
}
