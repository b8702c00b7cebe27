package cuckoo

// Delete removes one copy of item, and reports whether it found one. The item
// must have been added: deleting a false positive removes another item.
func (f *Filter) Delete(item []byte) bool { return f.deleteFrom(f.tables, f.salted(f.hash(item))) }

// DeleteHashes deletes each item in turn, and sets deleted[i].
func (f *Filter) DeleteHashes(hashes []Hash, deleted []bool) {
	for len(hashes) > 0 {
		n := min(len(hashes), batchSize)
		f.deleteBatch(hashes[:n], deleted[:n])
		hashes, deleted = hashes[n:], deleted[n:]
	}
}

func (f *Filter) deleteBatch(hashes []Hash, deleted []bool) {
	if len(hashes) >= minBatch {
		switch t := f.newest(); t.plainBits() {
		case 32:
			asPlain[uint32](t).delete(f, hashes, deleted)
			return
		case 16:
			asPlain[uint16](t).delete(f, hashes, deleted)
			return
		}
	}
	f.prefetch(f.tables, hashes)
	for i, h := range hashes {
		deleted[i] = f.deleteFrom(f.tables, f.salted(h))
	}
}

// deleteFrom must go from the newest table to the oldest: see shape.
func (f *Filter) deleteFrom(tables []table, h Hash) bool {
	for i := len(tables) - 1; i >= 0; i-- {
		t := &tables[i]
		p := t.locate(h)
		bucket, slot, ok := t.search(p, p.fingerprint)
		if !ok {
			continue
		}
		if !f.countDown(t, p) {
			t.clear(bucket, slot)
		}
		f.countDelete()
		if t.imported && len(f.tables) > 1 && f.deletes > f.count/10 {
			f.compactImported(false)
		}
		return true
	}
	return false
}

func (f *Filter) countDelete() {
	f.count -= min(f.count, 1)
	f.deletes++
}

// Compact moves fingerprints to older tables, drops the newest tables as they
// empty, and resets Deletes. Its time grows with the size of the tables.
func (f *Filter) Compact() {
	if f.Imported() {
		f.compactImported(true)
		return
	}
	for f.newestFitsInOlder() && f.drain(len(f.tables)-1) {
		f.dropNewest()
	}
	f.deletes = 0
}

// newestFitsInOlder guards against moves that free nothing. Those would only
// raise the error rate, as an older table tells fewer items apart.
func (f *Filter) newestFitsInOlder() bool {
	var room uint64
	for i := range len(f.tables) - 1 {
		t := &f.tables[i]
		room += t.limit - min(t.load(), t.limit)
	}
	return len(f.tables) > 1 && f.newest().load() <= room
}

// drain moves what it can from a table to older ones, and reports whether that was all.
func (f *Filter) drain(index int) (emptied bool) {
	const slotsPerStep = 1024
	t := &f.tables[index]
	emptied = true
	slots := 0
	for bucket := range t.buckets {
		slots += int(t.bucketSize)
		if slots >= slotsPerStep {
			slots = 0
			f.pool.Step()
		}
		for slot := range int(t.bucketSize) {
			fingerprint := t.get(bucket, slot)
			if fingerprint == 0 {
				continue
			}
			if f.moveDown(index, t.spotAt(bucket, fingerprint)) {
				t.clear(bucket, slot)
			} else {
				emptied = false
			}
		}
	}
	return emptied
}

// moveDown stores one copy of p in the oldest table with room, and hands it p's counter.
func (f *Filter) moveDown(index int, p spot) bool {
	from := &f.tables[index]
	for i := range index {
		to := &f.tables[i]
		q := to.narrow(&from.shape, p)
		if to.imported {
			if to.fillFirstEmpty(q) {
				return true
			}
			continue
		}
		// A table that lacks the memory for a counter just has no room.
		if stored, _ := f.storeIn(to, q); !stored {
			continue
		}
		if copies := from.counted(p); copies > 0 {
			before := to.counters[q.key()]
			refund(f.pool, int64(bit(before > 0))*counterSize)
			from.setCounter(p.key(), 0)
			to.setCounter(q.key(), plus(before, copies))
		}
		return true
	}
	return false
}
