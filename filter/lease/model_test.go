package lease

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
)

// recount works out afresh everything that the table keeps a running total of.
func (t *Table) recount(test *testing.T) {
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
				r.Replaced(filter.Key{Name: at.key}, 0)
			case n < 94:
				r.Flushed(0, 0, 0)
			default:
				r.pass(time.Duration(rng.Int64N(int64(r.config.Lease))))
			}
			r.recount(t)
		}
		require.NotContains(t, seen, 0, "every verdict was given")
	}
}

// A stream offers each row once, some time before a query can see it. Word of what is visible comes late.
func TestRandomSchedulesOfAFollowedKey(t *testing.T) {
	type load struct {
		item, token string
		missing     bool
	}
	type offer struct {
		item  string
		index uint64
	}
	key := filter.Key{Name: "k"}
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		r := newRig(t, DefaultLimits)
		index, visible := uint64(1), map[string]bool{}
		unseen := []offer{{"0", index}} // streamed before the tracking began
		var loads []load
		var fences []uint64
		var refreshes, absents int
		r.Follow(key, index, func() { refreshes++ })
		for step := range 2000 {
			item := strconv.Itoa(rng.IntN(8))
			switch n := rng.IntN(100); {
			case n < 35:
				token := strconv.Itoa(step)
				switch r.check(key.Name, token, item) {
				case Absent:
					require.False(t, visible[item], "seed %d, step %d", seed, step)
					absents++
				case Load:
					loads = append(loads, load{item, token, !visible[item]})
				}
			case n < 60 && len(loads) > 0:
				i := rng.IntN(len(loads))
				r.Done(r.caller(key.Name, loads[i].token), one(loads[i].item), loads[i].missing)
				loads = append(loads[:i], loads[i+1:]...)
			case n >= 60 && n < 64:
				index++
				unseen = append(unseen, offer{item, index})
				switch rng.IntN(6) {
				case 0:
					r.Replaced(key, index)
				case 1:
					r.Flushed(0, 0, index)
				default:
					r.Offered(key, one(item), index)
				}
			case n < 74 && len(unseen) > 0:
				i := rng.IntN(len(unseen))
				visible[unseen[i].item] = true
				unseen = append(unseen[:i], unseen[i+1:]...)
			case n < 80 && len(unseen) > 0:
				fences = append(fences, unseen[0].index-1)
			case n < 80:
				fences = append(fences, index)
			case n < 88 && len(fences) > 0:
				i := rng.IntN(len(fences))
				r.SetVisible(key, fences[i])
				fences = append(fences[:i], fences[i+1:]...)
			default:
				visible[item] = false
			}
		}
		r.recount(t)
		require.Positive(t, refreshes)
		require.Positive(t, absents, "marks are still left")
	}
}
