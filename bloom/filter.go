package bloom

import (
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/weir/weir/internal/murmur"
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
type Hash = murmur.Hash

// Config describes a filter.
type Config struct {
	// Capacity is how many items fit before the filter grows or is full.
	Capacity uint64
	// ErrorRate bounds the share of absent items that are found.
	ErrorRate float64
	// Expansion is each new layer's capacity over the last one's. With 0 the
	// filter never grows.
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

// stack is what a filter needs once it has grown, or if it was imported.
// Without it a filter is one cache line.
type stack struct {
	layers []layer
	origin *origin // nil unless imported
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
func New(config Config) (*Filter, error) { return NewIn(nil, config) }

// NewIn returns an empty filter whose memory comes from pool.
func NewIn(pool *slab.Pool, config Config) (*Filter, error) {
	first, err := config.firstShape()
	if err != nil {
		return nil, err
	}
	return build(pool, config, nil, first)
}

// build allocates all of the layers or none.
func build(pool *slab.Pool, config Config, origin *origin, shapes ...shape) (*Filter, error) {
	var total uint64
	for _, s := range shapes {
		if s.size > slab.MaxSize || total+s.size > math.MaxInt64 {
			return nil, ErrNoMemory
		}
		total += s.size
	}
	if err := pool.Charge(int64(total)); err != nil {
		return nil, err
	}
	_ = pool.Charge(-int64(total)) // giving back cannot fail

	memory, err := pool.New(shapes[0].size)
	if err != nil {
		return nil, err
	}
	f := &Filter{first: [1]layer{{memory, shapes[0].geometry}}, errorRate: config.ErrorRate, expansion: config.Expansion, salt: config.Salt}
	if origin != nil {
		f.stack = &stack{f.first[:], origin}
	}
	for _, s := range shapes[1:] {
		if err := f.push(s); err != nil {
			f.Release()
			return nil, err
		}
	}
	return f, nil
}

func (f *Filter) push(s shape) error {
	memory, err := f.newest().slab.Pool().New(s.size)
	if err == nil {
		f.stack = &stack{append(f.layers(), layer{memory, s.geometry}), f.origin()}
	}
	return err
}

func (f *Filter) newest() *layer {
	layers := f.layers()
	return &layers[len(layers)-1]
}

// grow adds a layer, or changes nothing.
func (f *Filter) grow() error {
	if f.expansion == 0 {
		return ErrFull
	}
	overflow, capacity := bits.Mul64(f.newest().capacity, uint64(f.expansion))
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

// Slabs returns the memory of each layer, oldest first.
func (f *Filter) Slabs() []*slab.Slab {
	slabs := make([]*slab.Slab, len(f.layers()))
	for i, l := range f.layers() {
		slabs[i] = l.slab
	}
	return slabs
}

// Release gives the memory back to the pool. The filter must not be used
// again. One made by [New] needs no release.
func (f *Filter) Release() {
	for _, l := range f.layers() {
		l.slab.Release()
	}
	*f = Filter{}
}
