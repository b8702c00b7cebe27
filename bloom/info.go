package bloom

// LayerInfo describes one layer.
type LayerInfo struct {
	Bytes, Bits uint64
	// Probes is how many bits stand for an item.
	Probes          int
	Capacity, Items uint64
	// ErrorRate is the layer's share of the filter's rate.
	ErrorRate float64
}

// Config is what the filter was created with.
func (f *Filter) Config() Config {
	c := Config{Capacity: f.layers()[0].capacity, ErrorRate: f.errorRate, Expansion: f.expansion, Salt: f.salt}
	if w := f.window(); w != nil {
		c.Capacity = w.capacity
	}
	return c
}

// Count is the number of items added, less those that looked present already.
func (f *Filter) Count() uint64 {
	return f.sum(func(l layer) uint64 { return l.items }) - f.window().renewed()
}

// Capacity is the number of items that today's layers can hold.
func (f *Filter) Capacity() uint64 {
	if w := f.window(); w != nil {
		return w.capacity
	}
	return f.sum(func(l layer) uint64 { return l.capacity })
}

// Size is the bytes of all layers' bits.
func (f *Filter) Size() int64 { return int64(f.sum(layer.size)) }

func (l layer) size() uint64 { return uint64(len(l.slab.Bytes)) }

func (f *Filter) sum(of func(layer) uint64) (total uint64) {
	for _, l := range f.layers() {
		total += of(l)
	}
	return total
}

// Layers describes each layer, oldest first.
func (f *Filter) Layers() []LayerInfo {
	infos := make([]LayerInfo, len(f.layers()))
	for i, l := range f.layers() {
		infos[i] = LayerInfo{
			Bytes: l.size(), Bits: 8 * l.size(), Probes: int(l.rounds) * int(l.probes),
			Capacity: l.capacity, Items: l.items, ErrorRate: f.layerRate(i),
		}
	}
	return infos
}

func (f *Filter) layerRate(i int) float64 {
	if f.Imported() {
		return f.origin().layers[i].errorRate
	}
	if w := f.window(); w != nil && i < len(w.terms) {
		return shareRate(f.errorRate, w.terms[i].share)
	}
	return layerRate(f.errorRate, f.expansion, i)
}

// EstimatedErrorRate is the share of absent items that would be found now. It
// comes from the layers' counts, and reads none of their bits.
func (f *Filter) EstimatedErrorRate() (rate float64) {
	for _, l := range f.layers() {
		rate += (1 - rate) * l.expectedRate()
	}
	return rate
}
