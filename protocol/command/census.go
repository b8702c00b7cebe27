package command

import (
	"cmp"
	"slices"

	"github.com/weir/weir/filter"
)

// Totals add up the filters of one kind.
type Totals struct {
	Filters, Items, Capacity uint64
	Memory                   int64
}

// Census sums up every filter.
type Census struct {
	Kinds    [filter.Cuckoo + 1]Totals
	Problems [ProblemCount]int
	// Largest are the filters that take the most memory, each once.
	Largest []FilterStatus
}

// Census visits the filters a few thousand at a time, so it must not be called
// under a view. It is approximate while keys come and go, and empty until the data is loaded.
func (e *Env) Census(largest int) (census Census) {
	if !e.Loaded() {
		return census
	}
	ranking := ranking{size: largest}
	e.Keyspace.Each(func(_ filter.View, f *filter.Filter) {
		status := e.glance(f)
		t := &census.Kinds[f.Kind()]
		*t = Totals{t.Filters + 1, t.Items + status.Items, t.Capacity + status.Capacity, t.Memory + status.Memory}
		for problem, has := range status.Problems {
			if has {
				census.Problems[problem]++
			}
		}
		ranking.offer(rank{status.Memory - int64(len(status.Key.Name)), status.Key})
	})
	e.Keyspace.Read(func(v filter.View) {
		seen := map[filter.Key]bool{}
		for _, r := range ranking.best {
			if f := v.At(r.key); f != nil && !seen[r.key] {
				seen[r.key], census.Largest = true, append(census.Largest, e.filterStatus(f))
			}
		}
	})
	return census
}

type rank struct {
	size int64
	key  filter.Key
}

// compare breaks ties by key, so that the same filters are chosen each time.
func (a rank) compare(b rank) int {
	if a.size != b.size {
		return cmp.Compare(b.size, a.size)
	}
	return cmp.Or(cmp.Compare(a.key.DB, b.key.DB), cmp.Compare(a.key.Name, b.key.Name))
}

type ranking struct {
	size int
	best []rank
}

func (r *ranking) offer(candidate rank) {
	if len(r.best) == r.size {
		if r.size == 0 || candidate.compare(r.best[r.size-1]) >= 0 {
			return
		}
		r.best = r.best[:r.size-1]
	}
	at, _ := slices.BinarySearchFunc(r.best, candidate, rank.compare)
	r.best = slices.Insert(r.best, at, candidate)
}
