package cuckoo

// Add stores a copy of item, whether or not it is present.
func (f *Filter) Add(item []byte) error { return f.add(f.salted(f.hash(item))) }

// AddHashes stores a copy of each item in turn, and sets added[i]. It stops at
// the first refusal, and returns how many it had dealt with by then.
func (f *Filter) AddHashes(hashes []Hash, added []bool) (done int, err error) {
	return f.addHashes(hashes, added, false)
}

// AddNewHashes is AddHashes, but skips each item that looks present, with
// added[i] false. Such an item has no copy of its own to delete.
func (f *Filter) AddNewHashes(hashes []Hash, added []bool) (done int, err error) {
	return f.addHashes(hashes, added, true)
}

func (f *Filter) addHashes(hashes []Hash, added []bool, onlyNew bool) (done int, err error) {
	for done < len(hashes) && err == nil {
		var n int
		n, err = f.addBatch(hashes[done:min(done+batchSize, len(hashes))], added[done:], onlyNew)
		done += n
	}
	return done, err
}

// addBatch adds up to a batch of items. It may stop early if the filter grows.
func (f *Filter) addBatch(hashes []Hash, added []bool, onlyNew bool) (done int, err error) {
	searched := f.tables[len(f.tables)-1:]
	if onlyNew {
		searched = f.tables
	}
	if len(hashes) >= minBatch && len(searched) == 1 {
		switch t := f.newest(); t.plainBits() {
		case 32:
			return asPlain[uint32](t).add(f, hashes, added, onlyNew)
		case 16:
			return asPlain[uint16](t).add(f, hashes, added, onlyNew)
		}
	}
	f.prefetch(searched, hashes)
	for i, h := range hashes {
		h = f.salted(h)
		wanted := !onlyNew || !f.contains(h)
		if wanted {
			if err := f.add(h); err != nil {
				return i, err
			}
		}
		added[i] = wanted
	}
	return len(hashes), nil
}

// add stores a copy of a salted hash, and grows the filter if it must.
func (f *Filter) add(h Hash) error {
	for {
		stored, err := f.store(h)
		if stored {
			f.count = plus(f.count, 1)
			return nil
		}
		if err == nil {
			err = f.grow()
		}
		if err != nil {
			return err
		}
	}
}

// store puts a copy into the newest table that has room.
func (f *Filter) store(h Hash) (bool, error) {
	if f.Imported() {
		return f.storeImported(h), nil
	}
	for i := len(f.tables) - 1; i >= 0; i-- {
		t := &f.tables[i]
		if stored, err := f.storeIn(t, t.locate(h)); stored || err != nil {
			return stored, err
		}
	}
	// Every table is full, but a few much repeated items are no reason to grow.
	for i := len(f.tables) - 1; i >= 0; i-- {
		t := &f.tables[i]
		if p := t.locate(h); t.holds(p) && t.load() < t.limit+spareCounters(t.limit) {
			err := f.countUp(t, p, 1)
			return err == nil, err
		}
	}
	return false, nil
}

// spareCounters is how far counters may take a table's load past its limit.
func spareCounters(limit uint64) uint64 { return 16 + limit/512 }

// storeIn puts a copy of p into a native table, if it has room.
func (f *Filter) storeIn(t *table, p spot) (bool, error) {
	if copies := t.counted(p); copies > 0 {
		t.setCounter(p.key(), plus(copies, 1))
		return true, nil
	}
	if t.load() >= t.limit {
		return false, nil
	}
	// Slots fill from the front, so this picks the emptier bucket, which saves evictions.
	bucket, slot := p.first, t.find(p.first, 0)
	other := t.find(p.second, 0)
	bucket ^= (p.first ^ p.second) & -bit(other < slot)
	slot = min(slot, other)
	if slot == int(t.bucketSize) {
		var err error
		bucket, slot, err = f.evict(t, p)
		if slot == noSlot {
			return false, err
		}
	}
	t.set(bucket, slot, p.fingerprint)
	t.used++
	return true, nil
}
