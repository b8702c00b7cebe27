package cuckoo

// A counter stands for more copies of a fingerprint that is in a slot. Deletes
// use it up before they empty the last slot, so lookups never need to read it.

// counterSize is what a map entry is charged, with its share of the map's spare room.
const counterSize = 48

// counterKey names a spot by its lower bucket, so that evictions do not change it.
type counterKey struct{ bucket, fingerprint uint64 }

func (p spot) key() counterKey { return counterKey{min(p.first, p.second), p.fingerprint} }

func (t *table) countersSize() int64 { return int64(len(t.counters)) * counterSize }

// load counts a counter like a slot, so that counters cannot pile up in place of growth.
func (t *table) load() uint64 { return t.used + uint64(len(t.counters)) }

// counted is the number of copies in p's counter.
func (t *table) counted(p spot) uint64 {
	// The buckets are at hand, and nearly always spare the look in the map.
	if t.counters == nil || !t.holds(p) {
		return 0
	}
	return t.counters[p.key()]
}

// setCounter leaves charging to the caller.
func (t *table) setCounter(key counterKey, copies uint64) {
	if copies > 0 {
		if t.counters == nil {
			t.counters = map[counterKey]uint64{}
		}
		t.counters[key] = copies
		return
	}
	delete(t.counters, key)
	if len(t.counters) == 0 {
		t.counters = nil
	}
}

// plus stops at the largest count, which a restored record may start from.
func plus(a, b uint64) uint64 { return a + min(b, ^a) }

// countUp adds copies to p's counter, which it creates if need be.
func (f *Filter) countUp(t *table, p spot, copies uint64) error {
	before := t.counters[p.key()]
	if before == 0 {
		if err := f.pool.Charge(counterSize); err != nil {
			return err
		}
	}
	t.setCounter(p.key(), plus(before, copies))
	return nil
}

// countDown takes a copy from p's counter, if it has one.
func (f *Filter) countDown(t *table, p spot) bool {
	copies := t.counted(p)
	if copies == 0 {
		return false
	}
	t.setCounter(p.key(), copies-1)
	if copies == 1 {
		refund(f.pool, counterSize)
	}
	return true
}

// fold makes room in a full bucket by moving a fingerprint's copies, all but
// one, to its counter. It reports whether any fingerprint there had copies.
func (f *Filter) fold(t *table, bucket uint64) (bool, error) {
	for slot := range int(t.bucketSize) {
		p := t.spotAt(bucket, t.get(bucket, slot))
		if t.find(bucket, p.fingerprint) == slot && t.find(p.second, p.fingerprint) == int(t.bucketSize) {
			continue
		}
		spare := t.matches(p) - 1
		if err := f.countUp(t, p, spare); err != nil {
			return false, err
		}
		for range spare {
			from, slot, _ := t.search(p, p.fingerprint)
			t.clear(from, slot)
		}
		return true, nil
	}
	return false, nil
}
