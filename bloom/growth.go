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
	expansion := f.expansion
	if expansion == 0 {
		return ErrFull
	}
	if rule == doubleWhenDeep && len(f.layers()) >= maxEqualLayers {
		expansion = max(expansion, 2)
	}
	overflow, capacity := bits.Mul64(f.newest().capacity, uint64(expansion))
	if overflow != 0 {
		return ErrNoMemory
	}
	if f.Imported() {
		return f.growImported(capacity)
	}
	next, err := blockedShape(capacity, f.layerRate(len(f.layers())))
	if err != nil {
		return err
	}
	return f.push(next)
}

// push allocates a layer, which becomes the newest.
func (f *Filter) push(s shape) error {
	memory, err := f.newest().slab.Pool().New(s.size)
	if err == nil {
		f.stack = &stack{append(f.layers(), layer{memory, s.geometry}), f.origin()}
	}
	return err
}
