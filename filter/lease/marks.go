package lease

import (
	"slices"
	"time"

	"github.com/weir/weir/filter"
)

// mark records that the database lacks an item. A key's first mark is also charged
// for the key's own record, which cannot be forgotten while it has marks.
func (t *Table) mark(item name, deadline time.Duration) {
	g, cost := item.guard, markSize+textSize(item.text)+item.guard.likenessCost()
	if g.marks.len == 0 {
		cost += g.size()
		t.fullest.add(g)
	}
	t.insert(&entry{name: item, deadline: deadline}, &g.marks)
	t.chargeMarks(g, cost)
}

func (t *Table) unmark(e *entry) {
	g := e.guard
	t.remove(e, &g.marks)
	t.chargeMarks(g, -markSize-textSize(e.text)-e.likenessCost())
	if g.marks.len == 0 {
		t.chargeMarks(g, -g.size())
		t.fullest.remove(g)
	}
}

func (t *Table) chargeMarks(g *guard, bytes int) {
	g.markBytes += bytes
	t.used.Marks += bytes
	t.fullest.rerank(g)
}

func (t *Table) evictMarks() {
	for t.used.Marks > t.limits.Marks {
		g := t.fullest[0]
		t.unmark(g.marks.first())
		t.settle(g)
	}
}

// Marked reports whether any of the items has a mark, which may have expired.
func (t *Table) Marked(db uint8, key []byte, items [][]byte) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.find(db, key)
	return g != nil && g.marks.len > 0 && slices.ContainsFunc(items, func(item []byte) bool {
		e := t.entries[name{g, string(item)}]
		return e != nil && e.holder == nil
	})
}

// Offered clears the marks of items that may now exist, and voids their leases. Index is that of the entry that offers them.
func (t *Table) Offered(key filter.Key, items [][]byte, index uint64) {
	if !t.inUse.Load() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.noteOffers(key, items, index)
	t.change(key, func(g *guard) {
		for i := 0; i < len(items) && g.marks.len+g.leases.len > 0; i++ {
			if e := t.entries[name{g, string(items[i])}]; e != nil {
				t.offer(e)
			}
			if g.folds {
				t.offerAlike(g, items[i])
			}
		}
	})
}

func (t *Table) offer(e *entry) {
	if e.holder == nil {
		t.unmark(e)
	} else {
		e.void = true
	}
}

// Replaced does as Offered for every item, and starts the false-positive rate afresh.
func (t *Table) Replaced(key filter.Key, index uint64) {
	if !t.inUse.Load() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.followed[key].raiseFloor(index)
	t.change(key, t.reset)
}

// Flushed does as Replaced for every key in the databases from first to last, and drops their counts.
func (t *Table) Flushed(first, last uint8, index uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, f := range t.followed {
		if first <= key.DB && key.DB <= last {
			f.raiseFloor(index)
		}
	}
	for key, g := range t.guards {
		if key.DB < first || key.DB > last {
			continue
		}
		t.newEpoch(g)
		t.reset(g)
		g.counts = (Counts{})
		if g.leases.len == 0 {
			t.forget(g)
		}
	}
}

func (t *Table) change(key filter.Key, apply func(*guard)) {
	if g := t.guards[key]; g != nil {
		t.newEpoch(g)
		apply(g)
		t.settle(g)
	}
}

// reset leaves leases open, as their loads still weigh on the database.
func (t *Table) reset(g *guard) {
	for g.marks.len > 0 {
		t.unmark(g.marks.first())
	}
	for k := g.leases.head; k != nil; k = k.next {
		k.owner.void = true
	}
	g.counts.rejected, g.counts.falsePositives = 0, 0
}
