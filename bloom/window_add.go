package bloom

// Advance sets the time for the calls of Renew that follow.
func (h *Hosted) Advance(now int64) {
	h.Turn(now)
	w := h.window()
	w.now, w.closed = now, len(w.terms)
	for w.closed > 0 && now < w.terms[w.closed-1].opened+w.span() {
		w.closed--
	}
}

// Renew is AddHashes for a filter with a window. An item that looks present counts as not added,
// but is kept for another window all the same. So it can fail with ErrNoMemory, though not with ErrFull.
func (h *Hosted) Renew(hashes []Hash, added []bool) (done int, err error) {
	for done < len(hashes) && err == nil {
		count := min(uint64(len(hashes)-done), h.room())
		if count == 0 && !h.anyHas(h.layers(), hashes[done]) {
			return done, ErrFull
		}
		start, end := done, done+max(1, int(count))
		done, err = h.renew(hashes[start:end], added[start:end])
		done += start
	}
	return done, err
}

// room is how many more distinct items the window takes. It counts only the layers whose
// items were all added within it, so that a steady rate of the full capacity is never refused.
func (f *Filter) room() uint64 {
	if f.expansion > 0 {
		return 1 << 62
	}
	w := f.window()
	room := w.capacity
	for i, t := range w.terms {
		if t.opened > w.now-w.length {
			room -= min(room, f.layers()[i].items-t.renewed)
		}
	}
	return room
}

func (f *Filter) renew(hashes []Hash, added []bool) (done int, err error) {
	w := f.window()
	if w.closed == len(w.terms) {
		if err := f.openLayer(); err != nil {
			return 0, err
		}
	}
	done, err = f.addHashes(hashes, added, doubleWhenDeep)
	if done < minBatch {
		for i, h := range hashes[:done] {
			added[i] = added[i] && !f.countRenewal(h)
		}
	} else if w.closed > 0 {
		f.countRenewals(hashes[:done], added)
	}
	return done, err
}

// countRenewal reports whether a closed layer has an item that has just gone into an open one.
// The newest that has it then stops counting it, so that the filter counts each item once.
func (f *Filter) countRenewal(h Hash) bool {
	for i := f.window().closed - 1; i >= 0; i-- {
		if f.has(&f.layers()[i], h) {
			f.discount(i, 1)
			return true
		}
	}
	return false
}

// countRenewals is countRenewal for each item that was added, and takes back that mark from those that it finds.
func (f *Filter) countRenewals(hashes []Hash, added []bool) {
	var b batch
	for len(hashes) > 0 {
		count := copy(b.hashes[:], hashes)
		var settled [batchSize]bool
		for i := range count {
			settled[i] = !added[i]
		}
		b.unfound = everyItem
		list := withoutFound(b.unfound[:count], settled[:])
		for i := f.window().closed - 1; i >= 0; i-- {
			if held := f.searchLayer(&b, &f.layers()[i], list, settled[:]); held > 0 {
				f.discount(i, uint64(held))
				list = withoutFound(list, settled[:])
			}
		}
		for i := range count {
			added[i] = !settled[i]
		}
		hashes, added = hashes[count:], added[count:]
	}
}

// discount stops at zero, as false positives count as renewals.
func (f *Filter) discount(layer int, items uint64) {
	t := &f.window().terms[layer]
	t.renewed = min(t.renewed+items, f.layers()[layer].items)
}

// renewed counts the items that are in more than one layer, once for each but the last. The receiver may be nil.
func (w *window) renewed() (total uint64) {
	if w != nil {
		for _, t := range w.terms {
			total += t.renewed
		}
	}
	return total
}

// openLayer is grow for a filter with a window.
func (f *Filter) openLayer() error {
	w := f.window()
	t, next, err := f.nextLayer()
	if err != nil {
		return err
	}
	isBlank, pool := len(w.terms) == 0, f.newest().slab.Pool()
	charge := int64(windowLayerCharge * oneIf(!isBlank))
	if !pool.Fits(int64(next.size) + charge) {
		return ErrNoMemory
	}
	_, _ = pool.Charge(charge), f.push(next) // both fit
	if isBlank {
		f.dropOldest(1)
	}
	w.terms = append(w.terms, t)
	return nil
}
