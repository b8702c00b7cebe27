package filter

import (
	"cmp"
	"container/heap"
	"sync/atomic"
)

// turns orders the filters with windows by when each next drops a layer. Those that are
// empty or loading are not in it. While a filter is in it, its key must not change.
type turns struct {
	queue turnHeap
	// inUse means that the keyspace, or its group's leader, has held a window. It is read without the lock.
	inUse atomic.Bool
	// onEarlier is called when a filter becomes the first to turn.
	onEarlier func()
}

type turn struct {
	*Filter
	at int64 // a steady time
}

func (t *turns) first() (next turn, exists bool) {
	if len(t.queue) == 0 {
		return turn{}, false
	}
	return t.queue[0], true
}

// update follows any change to a filter's layers. It does nothing for one that has no window, and nor does remove.
func (t *turns) update(f *Filter) {
	if f.Window() == 0 {
		return
	}
	t.inUse.Store(true)
	at, exists := f.Bloom().NextTurn()
	if slot := f.turnSlot(); slot >= 0 && exists && t.queue[slot].at == at {
		return
	}
	t.remove(f)
	if exists && f.state == Ready {
		heap.Push(&t.queue, turn{f, at})
	}
	if f.turnSlot() == 0 {
		t.onEarlier()
	}
}

func (t *turns) remove(f *Filter) {
	if slot := f.turnSlot(); slot >= 0 {
		heap.Remove(&t.queue, slot)
	}
}

// takeFrom replaces the filters with those of other, which it leaves empty.
func (t *turns) takeFrom(other *turns) {
	t.queue, other.queue = other.queue, nil
	t.inUse.CompareAndSwap(false, other.inUse.Load())
	t.onEarlier()
}

// turnSlot is the filter's place among the turns, or -1.
func (f *Filter) turnSlot() int {
	if f.extras == nil {
		return -1
	}
	return int(f.extras.turnSlot) - 1
}

// turnHeap implements [heap.Interface]. It breaks ties by key, as an entry
// may turn only some of the filters that are due, and each member must pick the same.
type turnHeap []turn

func (h turnHeap) Len() int { return len(h) }

func (h turnHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	if a.at != b.at {
		return a.at < b.at
	}
	return cmp.Or(cmp.Compare(a.db, b.db), cmp.Compare(a.name(), b.name())) < 0
}

func (h turnHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].extras.turnSlot, h[j].extras.turnSlot = int32(i+1), int32(j+1)
}

func (h *turnHeap) Push(value any) {
	t := value.(turn)
	*h = append(*h, t)
	t.ensureExtras().turnSlot = int32(len(*h))
}

func (h *turnHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = turn{}, (*h)[:last]
	t.extras.turnSlot = 0
	return nil
}
