package guard

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
)

// stepTimeout is how long a step may take before its test fails.
const stepTimeout = 20 * time.Second

type rows = map[int]string

// world is a real weir with a trusted filter of the ids 1 to 9, and a real cache.
type world struct {
	*testing.T
	weir, cache *redis.Client
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{T: t}
	w.weir, w.cache = w.dial(nodetest.Start(t).Addr()), w.dial(testserver.Redis(t).Addr)
	w.do(w.weir, "BF.RESERVE", "f", 1e-9, 1000)
	w.do(w.weir, "BF.MADD", "f", 1, 2, 3, 4, 5, 6, 7, 8, 9)
	w.do(w.weir, "GUARD.TRUST", "f")
	w.do(w.weir, "GUARD.CONFIG", "f", "LEASE", time.Minute.Milliseconds())
	return w
}

func (w *world) dial(addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr})
	w.Cleanup(func() { _ = client.Close() })
	return client
}

func (w *world) do(client *redis.Client, args ...any) any {
	w.Helper()
	reply, err := client.Do(w.Context(), args...).Result()
	require.NoError(w, err)
	return reply
}

func (w *world) info(field string) int64 {
	return w.do(w.weir, "GUARD.INFO", "f").(map[any]any)[field].(int64)
}

func (w *world) until(condition func() bool) {
	w.Helper()
	require.Eventually(w, condition, stepTimeout, time.Millisecond)
}

func (w *world) makeStale(id string) { w.do(w.cache, "HSET", "guard:f:"+id, "fresh-until", 1) }

// process is a Guard with clients of its own, whose every query the test answers.
type process struct {
	*Guard[int, string]
	w               *world
	toWeir, toCache *interceptor
	queries         chan *query
}

type query struct {
	ids    []int
	ctx    context.Context
	answer chan func() (rows, error)
}

func (q *query) reply(found rows) { q.answer <- func() (rows, error) { return found, nil } }
func (q *query) fail(err error)   { q.answer <- func() (rows, error) { return nil, err } }

func (w *world) process(adjust ...func(*Config)) *process {
	p := &process{w: w, toWeir: new(interceptor), toCache: new(interceptor), queries: make(chan *query, 100)}
	config := Config{
		Weir: w.dial(w.weir.Options().Addr), Cache: w.dial(w.cache.Options().Addr),
		Filter: "f", Timeout: time.Minute, Logger: slog.New(slog.DiscardHandler),
	}
	for _, f := range adjust {
		f(&config)
	}
	config.Weir.AddHook(p.toWeir)
	config.Cache.AddHook(p.toCache)
	var err error
	p.Guard, err = New(config, func(ctx context.Context, ids []int) (rows, error) {
		q := &query{ids, ctx, make(chan func() (rows, error), 1)}
		p.queries <- q
		select {
		case answer := <-q.answer:
			return answer()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
	require.NoError(w, err)
	w.Cleanup(func() {
		p.Close()
		require.Empty(w, p.queries, "unexpected queries")
		require.Empty(w, p.lookups)
	})
	return p
}

// query waits for the next one, which must be for these ids.
func (p *process) query(ids ...int) *query {
	p.w.Helper()
	q := receive(p.w, p.queries)
	require.ElementsMatch(p.w, ids, q.ids)
	return q
}

// read is a GetMany in progress.
type read struct {
	w      *world
	done   chan struct{}
	cancel context.CancelFunc
	found  rows
	err    error
}

func (p *process) read(ids ...int) *read {
	ctx, cancel := context.WithCancel(p.w.Context())
	r := &read{w: p.w, done: make(chan struct{}), cancel: cancel}
	go func() {
		defer close(r.done)
		r.found, r.err = p.GetMany(ctx, ids)
	}()
	return r
}

func (r *read) gives(want rows) {
	r.w.Helper()
	receive(r.w, r.done)
	require.NoError(r.w, r.err)
	require.Equal(r.w, want, r.found)
}

func (r *read) fails() error {
	r.w.Helper()
	receive(r.w, r.done)
	require.ErrorIs(r.w, r.err, ErrUnavailable)
	require.NotErrorIs(r.w, r.err, ErrNotFound)
	return r.err
}

// fill reads one row through the database.
func (p *process) fill(id int, value string) {
	p.w.Helper()
	r := p.read(id)
	p.query(id).reply(rows{id: value})
	r.gives(rows{id: value})
}

// crowd has a load of id 1 under way in a, with a second caller there and a third waiting in b.
func crowd(a, b *process) (q *query, first, joined, elsewhere *read) {
	first = a.read(1)
	q = a.query(1)
	joined = a.read(1)
	a.awaitCallers(1, 2)
	waiting := b.toWeir.notice("guard.wait")
	elsewhere = b.read(1)
	receive(b.w, waiting)
	return q, first, joined, elsewhere
}

func (p *process) awaitCallers(id, n int) {
	p.w.until(func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.lookups[id] != nil && p.lookups[id].flight.callers == n
	})
}

func (p *process) awaitIdle() {
	p.w.until(func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return len(p.lookups) == 0
	})
}

func receive[T any](w *world, from <-chan T) (value T) {
	w.Helper()
	select {
	case value = <-from:
	case <-time.After(stepTimeout):
		w.Fatal("the schedule is stuck")
	}
	return value
}

// interceptor is a go-redis hook that counts pipelines, and can hold one back or fail them all.
type interceptor struct {
	sent   atomic.Int64
	broken atomic.Bool
	gates  sync.Map
}

type gate struct{ reached, open chan struct{} }

// hold stops the next pipeline that ends with a command.
func (t *interceptor) hold(command string) gate {
	g := gate{make(chan struct{}), make(chan struct{})}
	t.gates.Store(command, g)
	return g
}

// notice returns a channel that closes when the command is next sent.
func (t *interceptor) notice(command string) <-chan struct{} {
	g := t.hold(command)
	close(g.open)
	return g.reached
}

func (*interceptor) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*interceptor) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (t *interceptor) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		t.sent.Add(1)
		if g, held := t.gates.LoadAndDelete(cmds[len(cmds)-1].Name()); held {
			close(g.(gate).reached)
			<-g.(gate).open
		}
		if t.broken.Load() {
			return net.ErrClosed
		}
		return next(ctx, cmds)
	}
}
