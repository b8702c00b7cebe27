package bloom

import (
	"errors"
	"fmt"
	"math"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/slab"
)

const (
	stateVersion = 1
	// maxRounds is above what the smallest float64 rate needs at one probe a round.
	maxRounds = 1100
	// maxItemsPerByte is far above any real layer, and keeps sums of counts from overflowing.
	maxItemsPerByte = 1 << 12
)

// state is all of a filter but its bits. It holds each layer's geometry, so
// that sizing can change without stranding stored filters.
type state struct {
	config Config // the capacity is in shapes[0]
	shapes []shape
	origin *origin
	window *window
}

func (s *state) fields(c *codec.Codec) {
	version := uint64(stateVersion)
	codec.Int(c, &version)
	if version != stateVersion {
		c.Fail(fmt.Errorf("format version %d, where this build reads %d", version, stateVersion))
	}
	c.Float(&s.config.ErrorRate)
	codec.Int(c, &s.config.Expansion)
	c.Word(&s.config.Salt)
	codec.List(c, &s.shapes, func(l *shape) {
		codec.Int(c, &l.size)
		codec.Int(c, &l.capacity)
		codec.Int(c, &l.items)
		codec.Int(c, &l.rounds)
		codec.Int(c, &l.probes)
	})
	codec.Optional(c, &s.origin, (*origin).fields)
	if c.Section("window", s.window != nil) {
		if c.Decoding() {
			s.window = new(window)
		}
		s.window.fields(c)
	}
}

// AppendState appends a record of the settings, sizes and counts, without the bits.
// To save a whole filter, use [Filter.WriteTo].
func (f *Filter) AppendState(dst []byte) []byte {
	s := f.state()
	return codec.Append(dst, s.fields)
}

func (f *Filter) state() state {
	s := state{config: f.Config(), shapes: make([]shape, len(f.layers())), origin: f.origin(), window: f.window()}
	for i, l := range f.layers() {
		s.shapes[i] = shape{l.geometry, l.size()}
	}
	return s
}

// decodeState reads and checks a record, and allocates none of its layers.
func decodeState(record []byte) (state, error) {
	var s state
	err := codec.Decode(record, s.fields)
	if err == nil {
		err = s.validate()
	}
	if err != nil {
		return state{}, fmt.Errorf("reading a Bloom filter's state: %w", err)
	}
	return s, nil
}

// totalSize is the bytes in all the layers, if a filter can have so many.
func totalSize(shapes []shape) (total uint64, err error) {
	for _, l := range shapes {
		if l.size > slab.MaxSize || total+l.size > math.MaxInt64 {
			return 0, ErrNoMemory
		}
		total += l.size
	}
	return total, nil
}

func (s *state) validate() error {
	if len(s.shapes) == 0 {
		return errors.New("no layers")
	}
	for i, l := range s.shapes {
		if !l.valid(s.origin != nil) {
			return fmt.Errorf("layer %d has impossible sizes", i)
		}
	}
	if s.window != nil {
		return s.window.validate(s)
	}
	if s.origin != nil {
		return s.origin.validate(s)
	}
	config := s.config
	config.Capacity = s.shapes[0].capacity
	return config.validate()
}

func (s shape) valid(imported bool) bool {
	addressable := s.probes >= 1 && s.probes <= maxProbes && s.size%slab.LineSize == 0
	if imported {
		addressable = s.probes == 1
	}
	return addressable && s.size > 0 && s.rounds >= 1 && s.rounds <= maxRounds &&
		s.capacity > 0 && s.capacity/maxItemsPerByte <= s.size && s.items <= s.capacity
}
