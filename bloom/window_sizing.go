package bloom

import (
	"math/bits"
	"slices"
)

// steadyLayers is how many layers a steady rate keeps alive: a life over a span, rounded up.
const steadyLayers = 6

// shareRate is the part of a window's error rate that goes with a share. Steady layers
// get a seventh each, and the further shares, which a burst needs, sum to half of that.
func shareRate(rate float64, share uint16) float64 {
	rate /= steadyLayers + 1
	if further := float64(share) - steadyLayers; further >= 0 {
		rate /= (further + 2) * (further + 3)
	}
	return rate
}

// spanCapacity is how many of a window's items arrive in one span, at a steady rate.
func spanCapacity(capacity uint64) uint64 {
	return capacity/1000*layerSpan + (capacity%1000*layerSpan+999)/1000
}

// WindowSize is the bytes of bits that a filter with a window takes, when it gets its capacity in each window at a steady rate.
func (c Config) WindowSize() (uint64, error) {
	if err := c.validate(); err != nil {
		return 0, err
	}
	steady, err := blockedShape(spanCapacity(c.Capacity), shareRate(c.ErrorRate, 0))
	return steadyLayers * steady.size, err
}

// nextLayer plans the layer to open now. One that fills within half of its span is in a burst, and is followed by a larger
// one. That leaves the steady shares to later generations, which would otherwise need more bits long after the burst.
func (f *Filter) nextLayer() (term, shape, error) {
	w := f.window()
	last := len(w.terms) - 1
	t := term{opened: w.now, overflow: last >= 0 && w.now < w.terms[last].opened+w.span()/2}
	capacity, tooLarge := f.generationCapacity(), uint64(0)
	if t.overflow {
		t.share = steadyLayers
		tooLarge, capacity = bits.Mul64(f.newest().capacity, uint64(max(2, f.expansion)))
	}
	if tooLarge != 0 || len(w.terms) == maxWindowLayers {
		return t, shape{}, ErrNoMemory
	}
	for slices.ContainsFunc(w.terms, func(other term) bool { return other.share == t.share }) {
		t.share++
	}
	next, err := blockedShape(capacity, shareRate(f.errorRate, t.share))
	return t, next, err
}

// generationCapacity is a span's, unless each of the last few generations took more. Then the
// load is no burst, and one layer that holds it is smaller and faster than several that grow to it.
func (f *Filter) generationCapacity() uint64 {
	const lasting, headroom = 3, 8
	w := f.window()
	var room [lasting]uint64
	loads, load := room[:0], uint64(0)
	for i := len(w.terms) - 1; i >= 0 && len(loads) < lasting; i-- {
		load += f.layers()[i].items
		if !w.terms[i].overflow {
			loads, load = append(loads, load), 0
		}
	}
	if least := slices.Min(room[:]); least > spanCapacity(w.capacity) {
		return least + least/headroom
	}
	return spanCapacity(w.capacity)
}
