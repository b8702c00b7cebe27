package lease

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
)

// rig is a table with a clock that moves only when told to.
type rig struct {
	*Table
	elapsed atomic.Int64
	config  filter.GuardConfig
}

func newRig(t *testing.T, limits Limits) *rig {
	r := &rig{config: filter.DefaultGuardConfig}
	r.Table = New(limits, func() time.Duration { return time.Duration(r.elapsed.Load()) })
	t.Cleanup(r.Close)
	return r
}

func (r *rig) pass(d time.Duration) { r.elapsed.Add(int64(d)) }

func (r *rig) caller(key, token string) Caller {
	return Caller{Key: []byte(key), Token: []byte(token), Config: func(filter.Key) filter.GuardConfig { return r.config }}
}

func one(item string) [][]byte { return [][]byte{[]byte(item)} }

func (r *rig) check(key, token, item string) Verdict {
	var verdicts [1]Verdict
	r.Check(r.caller(key, token), one(item), nil, verdicts[:])
	return verdicts[0]
}

func (r *rig) missing(key, token, item string) int {
	return r.Done(r.caller(key, token), one(item), true)
}

func (r *rig) leaveMark(key, item string) {
	r.check(key, "marker", item)
	r.missing(key, "marker", item)
}

func (r *rig) add(key, item string)   { r.Offered(filter.Key{Name: key}, one(item), 0) }
func (r *rig) stats(key string) Stats { return r.Stats(0, []byte(key)) }

func TestMarksAndLeasesExpire(t *testing.T) {
	r := newRig(t, DefaultLimits)
	r.leaveMark("k", "gone")
	assert.Equal(t, Load, r.check("k", "dead", "x"))
	r.pass(r.config.Lease - 1)
	assert.Equal(t, Wait, r.check("k", "next", "x"))
	r.pass(1)
	assert.Equal(t, Load, r.check("k", "next", "x"))
	assert.Zero(t, r.missing("k", "dead", "x"), "the lease is another's now")
	assert.Equal(t, Wait, r.check("k", "third", "x"))

	r.pass(r.config.MissingTTL - r.config.Lease - 1)
	assert.Equal(t, Absent, r.check("k", "t", "gone"))
	r.pass(1)
	assert.Equal(t, Load, r.check("k", "t", "gone"))
}

func TestRetryRenewsOnlyTheLeasesItNames(t *testing.T) {
	r := newRig(t, DefaultLimits)
	r.check("k", "t", "retried")
	r.check("k", "t", "dropped")
	r.pass(r.config.Lease - 1)
	assert.Equal(t, Load, r.check("k", "t", "retried"))
	r.pass(r.config.Lease - 1)
	assert.Equal(t, Wait, r.check("k", "other", "retried"))
	assert.Equal(t, Load, r.check("k", "other", "dropped"))
}

func TestNoScheduleHidesARow(t *testing.T) {
	creations := map[string]func(*rig){
		"add":     func(r *rig) { r.add("k", "x") },
		"replace": func(r *rig) { r.Replaced(filter.Key{Name: "k"}, 0) },
		"flush":   func(r *rig) { r.Flushed(0, 0, 0) },
	}
	// The token's first load finds no row, and is reported at d.
	for _, schedule := range []string{"c+d", "cd+", "c+cd", "cc+d", "ce+d", "c+ecd", "ce+cd", "ce+cecd", "cec+d"} {
		for name, create := range creations {
			r := newRig(t, DefaultLimits)
			for _, event := range schedule {
				switch event {
				case 'c':
					require.Equal(t, Load, r.check("k", "t", "x"))
				case 'd':
					r.missing("k", "t", "x")
				case 'e':
					r.pass(r.config.Lease)
					r.stats("k")
				case '+':
					create(r)
				}
			}
			assert.Equal(t, Load, r.check("k", "reader", "x"), "%s by %s", schedule, name)
		}
	}
}

func TestUnrelatedChangesLeaveALeaseGood(t *testing.T) {
	r := newRig(t, DefaultLimits)
	r.check("k", "t", "x")
	r.pass(r.config.Lease)
	r.check("k", "t", "x")
	r.add("k", "y")
	r.add("other", "x")
	r.Offered(filter.Key{DB: 1, Name: "k"}, one("x"), 0)
	r.Flushed(1, 15, 0)
	assert.Equal(t, 1, r.missing("k", "t", "x"))
	assert.Equal(t, Absent, r.check("k", "reader", "x"))
}

func TestFalsePositiveRate(t *testing.T) {
	r := newRig(t, DefaultLimits)
	r.leaveMark("k", "before the filter was trusted")
	items := [][]byte{[]byte("a"), []byte("slipped"), []byte("b"), []byte("real"), []byte("c")}
	check := func() {
		r.Check(r.caller("k", "t"), items, []bool{false, true, false, true, false}, make([]Verdict, 5))
	}
	check()
	r.missing("k", "t", "slipped")
	assert.Equal(t, 0.25, r.stats("k").FalsePositiveRate())
	check()
	assert.Equal(t, 0.25, r.stats("k").FalsePositiveRate(), "repeats count on both sides")
	r.Replaced(filter.Key{Name: "k"}, 0)
	assert.Zero(t, r.stats("k").FalsePositiveRate())
	assert.Equal(t, [4]uint64{Absent: 7, Load: 4}, r.stats("k").Verdicts)
}

var smallLimits = Limits{Marks: 2 << 20, Leases: 2 << 20, Counts: 1 << 20}

func TestAFloodedKeyStarvesNoOther(t *testing.T) {
	r := newRig(t, smallLimits)
	r.leaveMark("quiet", "oldest")
	const flood = 20_000
	for i := range flood {
		r.leaveMark("loud", strconv.Itoa(i))
	}
	assert.Equal(t, Absent, r.check("quiet", "t", "oldest"))
	assert.Equal(t, Absent, r.check("loud", "t", strconv.Itoa(flood-1)))
	assert.Equal(t, Load, r.check("loud", "t", "0"))

	for i := range flood {
		r.check("loud", "t", fmt.Sprint("leased", i))
	}
	assert.Equal(t, Busy, r.check("loud", "t", "one item more"))
	assert.Equal(t, Load, r.check("quiet", "t", "x"))
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestFloodsStayWithinTheLimits(t *testing.T) {
	huge := strings.Repeat("x", 4<<10)
	for name, request := range map[string]func(n string) (key, token, item string){
		"ids":         func(n string) (_, _, _ string) { return "k", n, n },
		"keys":        func(n string) (_, _, _ string) { return n, "t", "x" },
		"key by key":  func(n string) (_, _, _ string) { return n[:len(n)/5], "t", n },
		"huge items":  func(n string) (_, _, _ string) { return "k", "t", huge + n },
		"huge tokens": func(n string) (_, _, _ string) { return "k", huge + n, n },
		"huge keys":   func(n string) (_, _, _ string) { return huge + n, "t", "x" },
	} {
		r := newRig(t, smallLimits)
		r.config.MaxLoads = 1 << 30
		before := heapBytes()
		const flood = 24_000
		for i := range flood {
			key, token, item := request(strconv.Itoa(i))
			r.check(key, token, item)
			if i < flood/2 {
				r.missing(key, token, item)
			} else {
				r.Endings(0, []byte(key), one(item))
			}
		}
		assert.Less(t, heapBytes()-before, r.used.Marks+r.used.Leases+r.used.Counts+256<<10, name)
		r.recount(t)

		r.pass(time.Hour)
		r.sweep()
		assert.Less(t, heapBytes()-before, 2*smallLimits.Counts, name)
		r.recount(t)
	}
}

func TestTheSweeperEndsLeasesAndThenRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var readings atomic.Int64
		began := time.Now()
		r := &rig{config: filter.DefaultGuardConfig, Table: New(DefaultLimits, func() time.Duration {
			readings.Add(1)
			return time.Since(began)
		})}
		r.leaveMark("k", "gone")
		r.check("k", "t", "x")
		<-r.Endings(0, []byte("k"), one("x"))[0]
		assert.Equal(t, r.config.Lease, time.Since(began))

		readings.Store(0)
		<-time.After(24 * time.Hour)
		assert.Equal(t, int64(1), readings.Load(), "one sweep, for the mark")
		r.mu.Lock()
		defer r.mu.Unlock()
		assert.Empty(t, r.entries)
	})
}

func TestAWaiterDoesNotWaitForTheNextLease(t *testing.T) {
	r := newRig(t, DefaultLimits)
	r.check("k", "first", "x")
	endings := r.Endings(0, []byte("k"), one("x"))
	r.Done(r.caller("k", "first"), one("x"), false)
	require.Equal(t, Load, r.check("k", "second", "x"))
	select {
	case <-endings[0]:
	default:
		t.Error("the first lease has not ended")
	}
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	r := newRig(t, DefaultLimits)
	const runs = 100
	key := strings.Repeat("long key ", 10)
	var marked [][]byte
	for i := range runs + 1 {
		marked = append(marked, []byte(key+strconv.Itoa(i)))
		r.leaveMark(key, string(marked[i]))
	}
	caller, passed, verdicts := r.caller(key, key), make([]bool, len(marked)), make([]Verdict, len(marked))
	assert.Zero(t, testing.AllocsPerRun(runs, func() { r.Check(caller, marked, passed, verdicts) }), "rejected")
	assert.Zero(t, testing.AllocsPerRun(runs, func() { r.Check(caller, marked, nil, verdicts) }), "marked")
	assert.Zero(t, testing.AllocsPerRun(runs, func() {
		r.Offered(filter.Key{Name: key}, marked[:1], 0)
		marked = marked[1:]
	}), "added")
	assert.Zero(t, r.stats(key).Marks)
}

func TestConcurrentCallersRespectTheCap(t *testing.T) {
	r := newRig(t, DefaultLimits)
	r.config.MaxLoads = 3
	var loading atomic.Int64
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for i := range 1000 {
				token, item := fmt.Sprint(caller, "/", i), strconv.Itoa(i*caller%7)
				if r.check("k", token, item) == Load {
					assert.LessOrEqual(t, loading.Add(1), int64(3))
					runtime.Gosched()
					loading.Add(-1)
					assert.Equal(t, 1, r.missing("k", token, item))
				}
				r.add("k", item)
			}
		})
	}
	callers.Wait()
	r.recount(t)
}
