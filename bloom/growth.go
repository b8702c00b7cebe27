package bloom

import "math/bits"

// maxEqualLayers is the number of layers after which an expansion of 1 turns to
// doubling. An add looks in every layer, so if they never got larger, filling a
// filter would take time that grows with the square of its items.
const maxEqualLayers = 32

// growth is a rule for the capacity of new layers.
type growth uint8

const (
	// doubleWhenDeep at least doubles each layer after the first maxEqualLayers.
	doubleWhenDeep growth = iota
	// neverDouble keeps to the filter's expansion at any depth.
	neverDouble
)

// grow adds a layer, or changes nothing.
func (f *Filter) grow(rule growth) error {
	if f.window() != nil {
		return f.openLayer()
	}
	depth := len(f.layers())
	next, imported, err := f.layerAfter(depth, f.newest().capacity, f.layerRate(depth-1), rule)
	if err == nil {
		err = f.push(next)
	}
	if err == nil && f.Imported() {
		f.origin().layers = append(f.origin().layers, imported)
	}
	return err
}

// layerAfter sizes the layer that goes on top of depth others, given the capacity and the rate of the last of them.
func (f *Filter) layerAfter(depth int, capacity uint64, rate float64, rule growth) (shape, originLayer, error) {
	expansion := f.expansion
	if expansion == 0 {
		return shape{}, originLayer{}, ErrFull
	}
	if rule == doubleWhenDeep && depth >= maxEqualLayers {
		expansion = max(expansion, 2)
	}
	overflow, capacity := bits.Mul64(capacity, uint64(expansion))
	if overflow != 0 {
		return shape{}, originLayer{}, ErrNoMemory
	}
	if f.Imported() {
		return importedShape(capacity, float64(rate/2))
	}
	next, err := blockedShape(capacity, f.layerRate(depth))
	return next, originLayer{}, err
}

// MaxCapacity is the capacity that a new filter can grow to in that many bytes of bits. It is 0 if not even its first layer fits.
func (c Config) MaxCapacity(bytes int64) (uint64, error) {
	first, err := c.firstShape()
	if err != nil || int64(first.size) > bytes {
		return 0, err
	}
	f := Filter{errorRate: c.ErrorRate, expansion: c.Expansion}
	return first.capacity + f.capacityAbove(1, first.capacity, f.layerRate(0), bytes-int64(first.size)), nil
}

// MaxCapacity is the capacity that the filter can grow to in that many bytes of bits, and at least the one that it has.
func (f *Filter) MaxCapacity(bytes int64) uint64 {
	depth := len(f.layers())
	return f.Capacity() + f.capacityAbove(depth, f.newest().capacity, f.layerRate(depth-1), bytes-f.Size())
}

// capacityAbove sums the capacities of the further layers that fit in room bytes. Its other arguments are layerAfter's.
func (f *Filter) capacityAbove(depth int, capacity uint64, rate float64, room int64) (total uint64) {
	for ; ; depth++ {
		next, imported, err := f.layerAfter(depth, capacity, rate, doubleWhenDeep)
		room -= int64(next.size)
		if err != nil || room < 0 {
			return total
		}
		total, capacity, rate = total+next.capacity, next.capacity, imported.errorRate
	}
}

// push allocates a layer, which becomes the newest.
func (f *Filter) push(s shape) error {
	memory, err := f.newest().slab.Pool().New(s.size)
	if err == nil {
		f.stack = &stack{append(f.layers(), layer{memory, s.geometry}), f.origin(), f.window()}
	}
	return err
}
