package filter

import "container/heap"

// deadlines orders the filters that expire. While a filter is in it, its
// deadline and its database must not change.
type deadlines struct {
	queue  deadlineHeap
	counts [Databases]int
	// earlier is signalled when a filter becomes the first to expire. It may be nil.
	earlier chan struct{}
}

// first returns the filter that expires soonest, or nil.
func (d *deadlines) first() *Filter {
	if len(d.queue) == 0 {
		return nil
	}
	return d.queue[0]
}

// add does nothing for a filter that has no deadline, and nor does remove.
func (d *deadlines) add(f *Filter) {
	if f.deadline == 0 {
		return
	}
	heap.Push(&d.queue, f)
	d.counts[f.db]++
	if d.first() == f {
		d.signalEarlier()
	}
}

func (d *deadlines) remove(f *Filter) {
	if f.deadline != 0 {
		heap.Remove(&d.queue, int(f.deadlineSlot))
		d.counts[f.db]--
	}
}

// set changes a filter's deadline. Zero takes it away.
func (d *deadlines) set(f *Filter, deadline int64) {
	d.remove(f)
	f.deadline = deadline
	d.add(f)
}

// takeFrom replaces the filters with those of other, which it leaves empty.
func (d *deadlines) takeFrom(other *deadlines) {
	d.queue, d.counts = other.queue, other.counts
	*other = deadlines{}
	d.signalEarlier()
}

func (d *deadlines) signalEarlier() {
	select {
	case d.earlier <- struct{}{}:
	default:
	}
}

// deadlineHeap implements [heap.Interface]. Each filter knows its place, so that it can be removed.
type deadlineHeap []*Filter

func (h deadlineHeap) Len() int           { return len(h) }
func (h deadlineHeap) Less(i, j int) bool { return h[i].deadline < h[j].deadline }

func (h deadlineHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].deadlineSlot, h[j].deadlineSlot = int32(i), int32(j)
}

func (h *deadlineHeap) Push(value any) {
	f := value.(*Filter)
	f.deadlineSlot = int32(len(*h))
	*h = append(*h, f)
}

func (h *deadlineHeap) Pop() any {
	last := len(*h) - 1
	f := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return f
}
