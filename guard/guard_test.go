package guard

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGet(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	r := p.read(1, 2, 1, 404)
	p.query(1, 2).reply(rows{1: "", 7: "not asked for"})
	r.gives(rows{1: ""})
	p.read().gives(rows{})

	asked := p.toWeir.sent.Load()
	value, err := p.Get(t.Context(), 1)
	assert.NoError(t, err)
	assert.Empty(t, value)
	assert.Equal(t, asked, p.toWeir.sent.Load(), "a hit does not ask weir")
	for _, id := range []int{2, 404} {
		_, err = p.Get(t.Context(), id)
		assert.ErrorIs(t, err, ErrNotFound)
		assert.NotErrorIs(t, err, ErrUnavailable)
	}
}

func TestBatchesTakeNoMoreRoundTripsAndExpiriesAreSpread(t *testing.T) {
	w := newWorld(t)
	w.do(w.weir, "DEL", "f") // a missing filter rejects nobody
	p := w.process(func(c *Config) { c.TTL, c.Stale = 4*time.Hour, time.Hour })
	p.fill(0, "opens the connections")
	p.toWeir.sent.Store(0)
	p.toCache.sent.Store(0)
	var ids []int
	all := rows{}
	for id := 1; id <= 500; id++ {
		ids, all[id] = append(ids, id), "row"
	}
	r := p.read(ids...)
	p.query(ids...).reply(all)
	r.gives(all)
	assert.EqualValues(t, 2, p.toWeir.sent.Load())
	assert.EqualValues(t, 3, p.toCache.sent.Load())

	minutes := map[time.Duration]bool{}
	for _, id := range ids {
		left := w.cache.PTTL(t.Context(), p.cache.key(id)).Val()
		require.InDelta(t, 4.5, left.Hours(), 0.51)
		minutes[left/time.Minute] = true
	}
	assert.Greater(t, len(minutes), 50)
}

func TestForeignCacheEntries(t *testing.T) {
	w := newWorld(t)
	p := w.process()
	w.do(w.cache, "HSET", "guard:f:1", "value", "{of an older type}", "fresh-until", time.Now().Add(time.Hour).UnixMilli())
	p.fill(1, "one")
	w.do(w.cache, "SET", "guard:f:2", "not a hash")
	p.fill(2, "two")
	p.read(1).gives(rows{1: "one"})
}

func TestFiltersDoNotShareCacheKeys(t *testing.T) {
	w := newWorld(t)
	read := func(filter, id string) string {
		g, err := New(Config{Weir: w.weir, Cache: w.cache, Filter: filter, Timeout: time.Minute},
			func(context.Context, []string) (map[string]string, error) { return map[string]string{id: filter}, nil })
		require.NoError(t, err)
		defer g.Close()
		value, err := g.Get(t.Context(), id)
		require.NoError(t, err)
		return value
	}
	assert.Equal(t, "users:secrets", read("users:secrets", "1"))
	assert.Equal(t, "users", read("users", "secrets:1"))
}

type labelled int

func (labelled) String() string { return "label" }

func TestIDsAreSpelledAsTheDatabaseSpellsThem(t *testing.T) {
	assert.Equal(t, []string{"-7", "18446744073709551615", "a b\r\n"}, []string{formatID(labelled(-7)), formatID(^uint64(0)), formatID("a b\r\n")})
}

func TestBadConfig(t *testing.T) {
	w := newWorld(t)
	load := func(context.Context, []int) (rows, error) { return nil, nil }
	for _, spoil := range []func(*Config){
		func(c *Config) { c.Weir = nil },
		func(c *Config) { c.Filter = "" },
		func(c *Config) { c.TTL = 300 },
		func(c *Config) { c.LocalLoads = -1 },
		func(c *Config) { c.Marshal = func(any) ([]byte, error) { return nil, nil } },
	} {
		config := Config{Weir: w.weir, Cache: w.cache, Filter: "f"}
		spoil(&config)
		_, err := New(config, load)
		assert.Error(t, err)
	}
	_, err := New[int, string](Config{Weir: w.weir, Cache: w.cache, Filter: "f"}, nil)
	assert.Error(t, err)
}

// Whatever the schedule, a read sees every write that returned before it began.
func TestReadsSeeEveryFinishedWrite(t *testing.T) {
	w := newWorld(t)
	const ids, firstID = 3, 100
	// Versions count up, and a row exists unless its version is a multiple of three.
	var committed, returned [ids]atomic.Int64
	var guards [2]*Guard[int, int64]
	for i := range guards {
		g, err := New(Config{Weir: w.weir, Cache: w.cache, Filter: "f", TTL: 2 * time.Millisecond, Stale: time.Minute, Timeout: time.Minute},
			func(_ context.Context, wanted []int) (map[int]int64, error) {
				defer runtime.Gosched()
				found := map[int]int64{}
				for _, id := range wanted {
					if version := committed[id-firstID].Load(); version%3 != 0 {
						found[id] = version
					}
				}
				return found, nil
			})
		require.NoError(t, err)
		defer g.Close()
		guards[i] = g
	}
	var workers sync.WaitGroup
	for worker := range 6 {
		workers.Go(func() {
			g, random := guards[worker%2], rand.New(rand.NewPCG(1, uint64(worker)))
			for range 300 {
				if worker < ids && random.IntN(3) == 0 {
					version := committed[worker].Load() + 1
					write := []func(context.Context, func(context.Context) error, ...int) error{g.Delete, g.Create, g.Update}[version%3]
					assert.NoError(t, write(t.Context(), func(context.Context) error { committed[worker].Store(version); return nil }, firstID+worker))
					returned[worker].Store(version)
				}
				i := random.IntN(ids)
				oldest := returned[i].Load()
				found, err := g.GetMany(t.Context(), []int{firstID + i, firstID + random.IntN(ids)})
				assert.NoError(t, err)
				version, exists := found[firstID+i]
				if !exists {
					version = committed[i].Load() / 3 * 3
				}
				assert.GreaterOrEqual(t, version, oldest, "exists: %v", exists)
			}
		})
	}
	workers.Wait()
}
