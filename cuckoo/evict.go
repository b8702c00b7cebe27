package cuckoo

import "github.com/weir/weir/internal/prefetch"

const (
	noSlot = -1

	// A table short of its capacity searches at least this many buckets, so that
	// it holds that capacity whatever MaxIterations is.
	thoroughSearch = 4096
	// Copies crowd a table early, as they all want the same two buckets. Once it
	// has needed a counter, folding them is a better buy than a longer search.
	searchBeforeFolding = 48
	// searchWidth is about how many buckets a search waits for at once.
	searchWidth = 8
)

// step is a full bucket, which the fingerprint in a slot of an earlier step could move to.
type step struct {
	bucket uint64
	from   int32
	slot   int32
}

const start = -1

// evict frees a slot in one of p's buckets, which are full, or returns noSlot.
// It searches breadth first and moves nothing until it has found a whole path,
// so a failure changes nothing. A shortest path meets no bucket twice.
func (f *Filter) evict(t *table, p spot) (bucket uint64, slot int, err error) {
	budget := f.searchBudget(t)
	steps := append(make([]step, 0, 64), step{p.first, start, 0}, step{p.second, start, 0})
	for expanded := 0; expanded < len(steps) && len(steps) < 2+budget; {
		searched := len(steps)
		steps, expanded = t.expand(steps, expanded)
		for i := searched; i < len(steps); i++ {
			if free := t.find(steps[i].bucket, 0); free < int(t.bucketSize) {
				bucket, slot = t.shiftAlong(steps[:i+1], free)
				return bucket, slot, nil
			}
		}
		if t.counters != nil && searched < searchBeforeFolding && len(steps) >= searchBeforeFolding {
			bucket, slot, err = f.foldAlong(t, steps[:2])
			if slot != noSlot || err != nil {
				return bucket, slot, err
			}
		}
	}
	return f.foldAlong(t, steps)
}

// searchBudget is the number of buckets that a search may visit.
func (f *Filter) searchBudget(t *table) int {
	budget := uint64(f.maxIterations)
	if t.load() < f.capacity<<t.shift {
		budget = max(budget, thoroughSearch)
	}
	// In a small table, a longer search would only go round in circles.
	return int(min(budget, 8*t.slots()))
}

// expand appends the steps that lead on from the next few, starts loading their
// buckets, and returns how many steps have been expanded.
func (t *table) expand(steps []step, from int) ([]step, int) {
	var buffer [2 * searchWidth]uint64
	offsets := buffer[:0]
	for known := len(steps); from < known && len(offsets) < searchWidth; from++ {
		at := steps[from]
		back := steps[0].bucket ^ steps[1].bucket ^ at.bucket
		if at.from != start {
			back = steps[at.from].bucket
		}
		for slot := range int(t.bucketSize) {
			// Copies lead back, or to the same bucket again.
			if next := t.alternate(at.bucket, t.get(at.bucket, slot)); next != back && next != steps[len(steps)-1].bucket {
				steps = append(steps, step{next, int32(from), int32(slot)})
				offsets = append(offsets, t.position(next, 0)/8)
			}
		}
	}
	prefetch.Lines(t.slab.Bytes, offsets)
	return steps, from
}

// foldAlong frees a slot by folding the nearest copies. Being the nearest, they
// are none of the fingerprints that then move.
func (f *Filter) foldAlong(t *table, steps []step) (bucket uint64, slot int, err error) {
	for i, at := range steps {
		folded, err := f.fold(t, at.bucket)
		if err != nil {
			return 0, noSlot, err
		}
		if folded {
			bucket, slot = t.shiftAlong(steps[:i+1], t.find(at.bucket, 0))
			return bucket, slot, nil
		}
	}
	return 0, noSlot, nil
}

// shiftAlong moves each fingerprint on the path to the last step, whose slot free
// is empty, one bucket on. It returns the slot to overwrite at the path's start.
func (t *table) shiftAlong(steps []step, free int) (bucket uint64, slot int) {
	at := steps[len(steps)-1]
	for at.from != start {
		from := steps[at.from]
		t.set(at.bucket, free, t.get(from.bucket, int(at.slot)))
		at, free = from, int(at.slot)
	}
	return at.bucket, free
}
