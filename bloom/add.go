package bloom

// Add puts item in the filter, and reports false if it looked present already.
// An error is [ErrFull] or [ErrNoMemory], and leaves the filter as it was.
func (f *Filter) Add(item []byte) (bool, error) { return f.addHash(f.hash(item), doubleWhenDeep) }

func (f *Filter) addHash(h Hash, rule growth) (bool, error) {
	if f.anyHas(f.fullLayers(), h) {
		return false, nil
	}
	if f.newest().full() {
		if err := f.grow(rule); err != nil {
			return false, err
		}
	}
	return f.insert(f.newest(), h), nil
}

func (l *layer) full() bool { return l.items >= l.capacity }

// fullLayers is those that take no more items, and whose items need not be added again.
func (f *Filter) fullLayers() []layer {
	full := f.layers()[:len(f.layers())-oneIf(!f.newest().full())]
	if w := f.window(); w != nil {
		return full[w.closed:]
	}
	return full
}

// AddAll adds items in order, and sets added[i] to what Add(items[i]) would
// report. It stops at the first error, and done is how many items came before
// that. Added must be at least as long as items.
func (f *Filter) AddAll(items [][]byte, added []bool) (done int, err error) {
	if len(items) < minBatch {
		var hashes [minBatch]Hash
		f.HashAll(hashes[:], items)
		return f.AddHashes(hashes[:len(items)], added)
	}
	var b batch
	for done < len(items) && err == nil {
		start, end := done, min(done+batchSize, len(items))
		f.HashAll(b.hashes[:], items[start:end])
		done, err = f.addBatch(&b, added[start:end], doubleWhenDeep)
		done += start
	}
	return done, err
}

// AddHashes is [Filter.AddAll] for items that [Filter.HashAll] has hashed.
func (f *Filter) AddHashes(hashes []Hash, added []bool) (done int, err error) {
	return f.addHashes(hashes, added, doubleWhenDeep)
}

func (f *Filter) addHashes(hashes []Hash, added []bool, rule growth) (done int, err error) {
	if len(hashes) < minBatch {
		for i, h := range hashes {
			added[i], err = f.addHash(h, rule)
			if err != nil {
				return i, err
			}
		}
		return len(hashes), nil
	}
	var b batch
	for done < len(hashes) && err == nil {
		start, end := done, done+copy(b.hashes[:], hashes[done:])
		if len(f.newest().slab.Bytes) > farSize {
			b.ahead = hashes[end:]
		}
		done, err = f.addBatch(&b, added[start:end], rule)
		done += start
	}
	return done, err
}

// addBatch searches full layers for all items at once, as they cannot change.
// The newest takes items one by one, as each can make a later one look present.
func (f *Filter) addBatch(b *batch, added []bool, rule growth) (done int, err error) {
	clear(added)
	var found [batchSize]bool
	list := f.search(b, f.fullLayers(), found[:len(added)])
	if len(f.fullLayers()) > 0 {
		list = withoutFound(list, found[:])
	}
	for len(list) > 0 {
		if f.newest().full() {
			if err := f.grow(rule); err != nil {
				return int(list[0]), err
			}
		}
		l := f.newest()
		// Items that look present take no room, so it may take a few turns to fill the layer.
		for len(list) > 0 && !l.full() {
			fitting := min(uint64(len(list)), l.capacity-l.items)
			f.insertAll(b, l, list[:fitting], added)
			list = list[fitting:]
		}
		f.searchLayer(b, l, list, found[:])
		list = withoutFound(list, found[:])
	}
	return len(added), nil
}
