package lease

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
)

// audit recounts everything that the table keeps a running total of.
func (t *Table) audit(test *testing.T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var used Limits
	var entries, holders, marked int
	for _, g := range t.guards {
		entries, holders = entries+g.marks.len+g.leases.len, holders+g.loads
		if g.marks.len > 0 {
			used.Marks, marked = used.Marks+g.size(), marked+1
		} else if g.leases.len == 0 {
			used.Counts += g.size()
		}
	}
	for _, e := range t.entries {
		require.Same(test, t.guards[e.guard.key], e.guard)
		if e.holder == nil {
			used.Marks += markSize + textSize(e.text)
		} else {
			used.Leases += leaseSize + textSize(e.text)
		}
	}
	for _, h := range t.holders {
		used.Leases += holderCost(h.guard, textSize(h.text))
	}
	require.Equal(test, used, t.used)
	require.Equal(test, []int{entries, entries, holders, marked}, []int{len(t.entries), len(t.expiring), len(t.holders), len(t.fullest)})
	require.LessOrEqual(test, used.Marks, t.limits.Marks)
	require.LessOrEqual(test, used.Leases, t.limits.Leases)
	require.LessOrEqual(test, used.Counts, t.limits.Counts)
}

// Loads report what they saw when they began, however late, while rows come and go.
func TestRandomSchedules(t *testing.T) {
	type row struct{ key, item string }
	type load struct {
		row
		token   string
		missing bool
	}
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		r := newRig(t, Limits{Marks: 2500, Leases: 6000, Counts: 900})
		r.config.MaxLoads = 2
		exists := map[row]bool{}
		var loads []load
		var seen [Busy + 1]int
		for step := range 2000 {
			at := row{strconv.Itoa(rng.IntN(4)), strconv.Itoa(rng.IntN(5))}
			switch n := rng.IntN(100); {
			case n < 45:
				token := strconv.Itoa(step)
				verdict := r.check(at.key, token, at.item)
				require.False(t, verdict == Absent && exists[at], "seed %d, step %d", seed, step)
				if seen[verdict]++; verdict == Load {
					loads = append(loads, load{at, token, !exists[at]})
				}
				require.LessOrEqual(t, r.stats(at.key).Loads, r.config.MaxLoads)
			case n < 70 && len(loads) > 0:
				i := rng.IntN(len(loads))
				r.Done(r.caller(loads[i].key, loads[i].token), one(loads[i].item), loads[i].missing)
				loads = append(loads[:i], loads[i+1:]...)
			case n < 80:
				exists[at] = true
				r.add(at.key, at.item)
			case n < 92:
				exists[at] = false
			case n < 93:
				exists[at] = true
				r.Replaced(filter.Key{Name: at.key})
			case n < 94:
				r.Flushed(0, 0)
			default:
				r.pass(time.Duration(rng.Int64N(int64(r.config.Lease))))
			}
			r.audit(t)
		}
		require.NotContains(t, seen, 0, "every verdict was given")
	}
}
