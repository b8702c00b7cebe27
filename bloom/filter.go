package bloom

import (
	"errors"
	"fmt"

	"github.com/weir/weir/internal/slab"
)

// MinErrorRate is the lowest rate that can be asked for. Not far below it,
// collisions of the 128-bit hash alone would break the promise.
const MinErrorRate = 1e-24

var (
	// ErrFull means that a filter is at its capacity and cannot grow.
	ErrFull = errors.New("non scaling filter is full")
	// ErrNoMemory means that a filter or its next layer would be too large.
	ErrNoMemory = slab.ErrNoMemory
)

// Hash is an item as [Filter.HashAll] leaves it.
type Hash = struct{ H1, H2 uint64 }

// Config describes a filter.
type Config struct {
	// Capacity is how many items fit before the filter grows or is full.
	Capacity uint64
	// ErrorRate bounds the share of absent items that are found.
	ErrorRate float64
	// Expansion is each new layer's capacity over the last one's. With 0 the
	// filter never grows. With 1 the first 32 layers are equal, and later ones double.
	Expansion int
	// Salt picks which absent items are the false positives.
	Salt uint64
}

func (c Config) validate() error {
	switch {
	case c.Capacity == 0:
		return errors.New("capacity must be at least 1")
	case !isRate(c.ErrorRate):
		return fmt.Errorf("error rate must be between 0 and 1, not %v", c.ErrorRate)
	case c.ErrorRate < MinErrorRate:
		return fmt.Errorf("error rate must be at least %v, not %v", MinErrorRate, c.ErrorRate)
	case c.Expansion < 0:
		return fmt.Errorf("expansion must not be negative, as %d is", c.Expansion)
	}
	return nil
}

func isRate(x float64) bool { return x > 0 && x < 1 }

// Size is the bytes of bits that [New] would allocate.
func (c Config) Size() (uint64, error) {
	first, err := c.firstShape()
	return first.size, err
}

func (c Config) firstShape() (shape, error) {
	if err := c.validate(); err != nil {
		return shape{}, err
	}
	return blockedShape(c.Capacity, layerRate(c.ErrorRate, c.Expansion, 0))
}

// Filter is a stack of layers. Items go into the newest, and are looked for in all.
type Filter struct {
	first     [1]layer // the only one, while there is no stack
	stack     *stack
	errorRate float64
	expansion int
	salt      uint64
}

// stack is what a filter needs once it has grown, or if it was imported or has a window.
// Without it a filter is one cache line.
type stack struct {
	layers []layer
	origin *origin // nil unless imported
	window *window
}

func (f *Filter) layers() []layer {
	if f.stack == nil {
		return f.first[:]
	}
	return f.stack.layers
}

func (f *Filter) origin() *origin {
	if f.stack == nil {
		return nil
	}
	return f.stack.origin
}

// layer is one array of bits. An item is in it if it passes every round, and a
// round tests probes bits in one cache line.
type layer struct {
	slab *slab.Slab
	geometry
}

// geometry is what a layer knows of itself beside its bits.
type geometry struct {
	capacity, items uint64
	rounds          uint16
	probes          uint8
}

// shape is a layer that has no memory yet.
type shape struct {
	geometry
	size uint64
}

// New returns an empty filter on the Go heap, which has no limit: check
// [Config.Size] first if the numbers come from a stranger.
func New(config Config) (*Filter, error) {
	f := new(Filter)
	if err := f.create(nil, config); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *Filter) create(pool *slab.Pool, config Config) error {
	first, err := config.firstShape()
	if err != nil {
		return err
	}
	return f.build(pool, config, nil, first)
}

// build allocates all of the layers or none. With a nil pool they are on the Go heap.
func (f *Filter) build(pool *slab.Pool, config Config, origin *origin, shapes ...shape) error {
	size, err := totalSize(shapes)
	if err != nil {
		return err
	}
	if !pool.Fits(int64(size)) {
		return ErrNoMemory
	}
	// No allocation can fail: the pool has room, and no layer passes slab.MaxSize.
	memory, _ := pool.New(shapes[0].size)
	*f = Filter{
		first:     [1]layer{{memory, shapes[0].geometry}},
		errorRate: config.ErrorRate, expansion: config.Expansion, salt: config.Salt,
	}
	if origin != nil {
		f.stack = &stack{layers: f.first[:], origin: origin}
	}
	for _, next := range shapes[1:] {
		_ = f.push(next)
	}
	return nil
}

func (f *Filter) newest() *layer {
	layers := f.layers()
	return &layers[len(layers)-1]
}

func (f *Filter) slabs() []*slab.Slab {
	slabs := make([]*slab.Slab, len(f.layers()))
	for i, l := range f.layers() {
		slabs[i] = l.slab
	}
	return slabs
}

func (f *Filter) release() {
	_ = f.newest().slab.Pool().Charge(-f.window().charge()) // giving back cannot fail
	for _, l := range f.layers() {
		l.slab.Release()
	}
	*f = Filter{}
}
