package guard

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/testserver"
)

var errDatabase = errors.New("the database is down")

func TestFailedLoadStrandsNobodyAndLeavesNoMark(t *testing.T) {
	for want, answer := range map[string]func() (rows, error){
		"the database is down": func() (rows, error) { return rows{}, errDatabase },
		"panicked: boom":       func() (rows, error) { panic("boom") },
		"ended its goroutine":  func() (rows, error) { runtime.Goexit(); return nil, nil },
		"its owner":            func() (rows, error) { return nil, fmt.Errorf("its owner: %w", ErrNotFound) },
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			a, b := w.process(), w.process()
			q, first, joined, elsewhere := crowd(a, b)
			q.answer <- answer
			assert.ErrorContains(t, first.fails(), want)
			assert.ErrorContains(t, joined.fails(), want)
			b.query(1).reply(rows{1: "one"})
			elsewhere.gives(rows{1: "one"})
		})
	}
}

func TestLoaderDeadlineFollowsTheLease(t *testing.T) {
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			w := newWorld(t)
			p := w.process(func(c *Config) {
				c.Weir = redis.NewClient(&redis.Options{Addr: w.weir.Options().Addr, Protocol: protocol})
				t.Cleanup(func() { _ = c.Weir.Close() })
			})
			for id, lease := range []time.Duration{time.Hour, time.Minute} {
				w.do(w.weir, "GUARD.CONFIG", "f", "LEASE", lease.Milliseconds())
				w.until(func() bool { return time.Since(p.weir.leaseLength.Load().checkedAt) > recheckInterval })
				check := p.toWeir.hold("guard.check")
				before := time.Now()
				r := p.read(id + 1)
				receive(w, check.reached)
				sent := time.Now()
				close(check.open)
				q := p.query(id + 1)
				deadline, _ := q.ctx.Deadline()
				assert.WithinRange(t, deadline.Add(-lease*4/5), before, sent)
				q.reply(nil)
				r.gives(rows{})
			}
		})
	}
}

func TestLoaderThatMishandlesItsDeadline(t *testing.T) {
	w := newWorld(t)
	w.do(w.weir, "GUARD.CONFIG", "f", "LEASE", 100)
	stuck := make(chan struct{})
	g, err := New(Config{Weir: w.weir, Cache: w.cache, Filter: "f"}, func(ctx context.Context, ids []int) (rows, error) {
		<-ctx.Done()
		if ids[0] == 2 {
			<-stuck
		}
		return nil, nil
	})
	require.NoError(t, err)
	defer g.Close()
	defer close(stuck)
	for _, id := range []int{1, 2} {
		_, err = g.Get(t.Context(), id)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	}
	assert.Zero(t, w.info("marks"))
}

func TestBusyServesStaleOrBacksOff(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	p.fill(1, "old")
	w.makeStale("1")
	w.do(w.weir, "GUARD.CONFIG", "f", "MAX-LOADS", 1)
	w.do(w.weir, "GUARD.CHECK", "f", "other", 9)
	p.read(1).gives(rows{1: "old"})
	p.awaitIdle()

	impatient := p.read(2, 1)
	w.until(func() bool { return w.info("busy") > 4 })
	impatient.cancel()
	assert.ErrorIs(t, impatient.fails(), context.Canceled)
	assert.Equal(t, rows{1: "old"}, impatient.found)
	p.awaitIdle()

	busy := w.info("busy")
	patient := p.read(3)
	w.until(func() bool { return w.info("busy") > busy })
	w.do(w.weir, "GUARD.DONE", "f", "other", "FAILED", 9)
	p.query(3).reply(rows{3: "three"})
	patient.gives(rows{3: "three"})
}

func TestStaleValueOutlastsADatabaseOutage(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	p.fill(1, "old")
	expiry := w.do(w.cache, "PEXPIRETIME", "guard:f:1")
	for range 3 {
		w.makeStale("1")
		p.read(1).gives(rows{1: "old"})
		refresh, failed := p.query(1), time.Now()
		refresh.fail(errDatabase)
		p.awaitIdle()
		nextTry, err := w.cache.HGet(t.Context(), "guard:f:1", "fresh-until").Int64()
		require.NoError(t, err)
		assert.GreaterOrEqual(t, nextTry, failed.Add(time.Second).UnixMilli())
	}
	assert.Equal(t, expiry, w.do(w.cache, "PEXPIRETIME", "guard:f:1"))
	assert.EqualValues(t, 2, w.do(w.cache, "HLEN", "guard:f:1"), "no claim is left")
}

func TestOutagesLoadUnderTheLocalCap(t *testing.T) {
	for _, down := range []string{"weir", "cache", "weir and cache"} {
		t.Run(down, func(t *testing.T) {
			w := newWorld(t)
			p := w.process(func(c *Config) { c.LocalLoads = 2 })
			p.toWeir.broken.Store(strings.Contains(down, "weir"))
			p.toCache.broken.Store(strings.Contains(down, "cache"))
			one, two := p.read(1), p.read(2)
			running := []*query{receive(w, p.queries), receive(w, p.queries)}
			three := p.read(3)
			p.awaitCallers(3, 1)
			assert.Never(t, func() bool { return len(p.queries) > 0 }, 50*time.Millisecond, time.Millisecond)
			for _, q := range running {
				q.reply(rows{1: "one"})
			}
			p.query(3).fail(errDatabase)
			one.gives(rows{1: "one"})
			two.gives(rows{})
			assert.ErrorIs(t, three.fails(), errDatabase)

			p.toWeir.broken.Store(false)
			p.toCache.broken.Store(false)
			w.until(func() bool { return p.weir.check(t.Context(), []int{404}).leased })
			w.until(func() bool { p.cache.read(t.Context(), []int{404}); return !p.cache.viaClient.reads.down() })
			p.fill(4, "four")
			p.read(4, 404).gives(rows{4: "four"})
		})
	}
}

func TestWithoutTheCacheNobodyWaitsForALease(t *testing.T) {
	for _, fault := range []string{"down", "full"} {
		t.Run(fault, func(t *testing.T) {
			w := newWorld(t)
			p := w.process()
			p.fill(3, "three")
			if fault == "down" {
				p.toCache.broken.Store(true)
			} else {
				w.do(w.cache, "CONFIG", "SET", "maxmemory", 1)
			}
			p.fill(2, "two")
			w.do(w.weir, "GUARD.CHECK", "f", "other", 1)
			p.fill(1, "one")
			p.read(404).gives(rows{}) // the filter still works
			if fault == "full" {
				p.read(3).gives(rows{3: "three"})
			}
		})
	}
}

func TestSilentServerIsNotWaitedForAgain(t *testing.T) {
	w := newWorld(t)
	p := w.process(func(c *Config) { c.Timeout = 200 * time.Millisecond })
	silence := p.toCache.hold("hmget")
	defer close(silence.open)
	impatient := p.read(1)
	receive(w, silence.reached)
	impatient.cancel()
	assert.ErrorIs(t, impatient.fails(), context.Canceled)
	w.until(p.cache.viaClient.down) // though no caller stayed to see the timeout

	p.cache.viaClient.reads.retryAt.Store(new(time.Now().Add(time.Hour)))
	p.fill(1, "one")
	assert.EqualValues(t, 1, p.toCache.sent.Load())
}

func TestKilledServers(t *testing.T) {
	w := newWorld(t)
	gone := testserver.Redis(t)
	client := w.dial(gone.Addr)
	w.do(client, "PING")
	gone.Kill()
	p := w.process(func(c *Config) { c.Weir, c.Cache, c.Timeout = client, client, 100*time.Millisecond })
	p.fill(404, "found without the filter")
	assert.Error(t, p.Create(t.Context(), func(context.Context) error { panic("committed") }, 1))
	assert.ErrorIs(t, p.Update(t.Context(), nil, 1), ErrUnannounced)
}

func TestLoaderIsNotCalledOnceItsLeaseIsSpent(t *testing.T) {
	w := newWorld(t)
	w.do(w.weir, "GUARD.CONFIG", "f", "LEASE", 1)
	p := w.process()
	claim := p.toCache.hold("eval")
	r := p.read(1)
	receive(w, claim.reached)
	w.until(func() bool { return w.info("leases") == 0 })
	close(claim.open)
	assert.ErrorIs(t, r.fails(), context.DeadlineExceeded) // and the cleanup finds no query
}

func TestCloseEndsEverything(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	w.do(w.weir, "GUARD.CHECK", "f", "other", 2)
	waiting := p.toWeir.notice("guard.wait")
	waiter := p.read(2)
	receive(w, waiting)
	loader := p.read(1)
	q := p.query(1)
	p.Close()
	assert.Error(t, q.ctx.Err())
	assert.Empty(t, p.lookups)
	assert.EqualValues(t, 1, w.info("leases"), "only the other's is left")
	for _, r := range []*read{waiter, loader, p.read(3)} {
		assert.ErrorIs(t, r.fails(), ErrClosed)
	}
}
