package cuckoo

const (
	noSlot = -1

	// A table short of its capacity searches at least this many buckets, so that
	// it holds that capacity whatever MaxIterations is.
	thoroughSearch = 4096
	// Copies crowd a table early, as they all want the same two buckets. After
	// this many buckets, folding them is the better buy.
	searchBeforeFolding = 48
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
	budget := int(f.maxIterations)
	if t.load() < f.capacity<<t.shift {
		budget = max(budget, thoroughSearch)
	}
	steps := append(make([]step, 0, 32), step{p.first, start, 0}, step{p.second, start, 0})
	triedFolding := false
	for i := 0; i < len(steps) && len(steps) < budget+2; i++ {
		at := steps[i]
		back := p.first ^ p.second ^ at.bucket
		if at.from != start {
			back = steps[at.from].bucket
		}
		for slot := range int(t.bucketSize) {
			next := t.alternate(at.bucket, t.get(at.bucket, slot))
			if next == back || next == steps[len(steps)-1].bucket {
				continue
			}
			steps = append(steps, step{next, int32(i), int32(slot)})
			if free := t.find(next, 0); free < int(t.bucketSize) {
				bucket, slot := t.shiftAlong(steps, free)
				return bucket, slot, nil
			}
		}
		if !triedFolding && len(steps) >= searchBeforeFolding {
			triedFolding = true
			if bucket, slot, err = f.foldAlong(t, steps[:2]); slot != noSlot || err != nil {
				return bucket, slot, err
			}
		}
	}
	return f.foldAlong(t, steps)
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
