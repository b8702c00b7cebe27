package bloom

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/redisbloom"
	"github.com/weir/weir/internal/slab"
)

var (
	// ErrBadHeader means that the bytes are not the header of a RedisBloom dump.
	ErrBadHeader = errors.New("bad RedisBloom header")
	// ErrOldLayout means that a dump addresses its bits as only older RedisBloom versions did.
	ErrOldLayout = errors.New("unsupported older RedisBloom layout")
	// ErrOldDump means that a header lacks fields that later RedisBloom versions write.
	ErrOldDump = errors.New("the dump is from a RedisBloom before 2.2.1, the oldest version whose Bloom dumps load")
)

const (
	flagExactSizes = 1
	flagHash64     = 4
	flagNonScaling = 8
	knownFlags     = 15
	currentFlags   = flagExactSizes | flagHash64
)

// A dump's header is a dumpHeader and then a dumpLayer for each layer.
type (
	dumpHeader = redisbloom.BloomHeader
	dumpLayer  = redisbloom.BloomLayer
)

// origin is what an imported filter needs to grow and dump as RedisBloom would.
type origin struct {
	expansion uint32 // a non-scaling filter's header has one too
	layers    []originLayer
}

type originLayer struct{ errorRate, bitsPerItem float64 }

func (o *origin) fields(c *codec.Codec) {
	codec.Int(c, &o.expansion)
	codec.List(c, &o.layers, func(l *originLayer) {
		c.Float(&l.errorRate)
		c.Float(&l.bitsPerItem)
	})
}

func (o *origin) validate(s *state) error {
	if len(o.layers) != len(s.shapes) || s.config.Expansion != 0 && s.config.Expansion != int(o.expansion) {
		return errors.New("imported settings disagree with the filter's")
	}
	for i, l := range o.layers {
		if !isRate(l.errorRate) || !(l.bitsPerItem > 0) || math.IsInf(l.bitsPerItem, 0) {
			return fmt.Errorf("layer %d has an impossible error rate", i)
		}
	}
	if !isRate(s.config.ErrorRate) {
		return errors.New("impossible error rate")
	}
	return nil
}

// Imported reports whether the filter came from [FromRedisBloom].
func (f *Filter) Imported() bool { return f.origin() != nil }

// decodeImported reads and checks the first reply of BF.SCANDUMP.
func decodeImported(header []byte) (*state, error) {
	head, layers, err := decodeHeader(header)
	if err != nil {
		return nil, err
	}
	s, err := importedState(head, layers)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadHeader, err)
	}
	return s, nil
}

func decodeHeader(header []byte) (head dumpHeader, layers []dumpLayer, err error) {
	read, err := binary.Decode(header, binary.LittleEndian, &head)
	if isOldHeader(len(header), head.Layers) {
		return head, nil, ErrOldDump
	}
	if err != nil || head.Layers == 0 || int64(len(header)-read) != int64(head.Layers)*int64(binary.Size(dumpLayer{})) {
		return head, nil, fmt.Errorf("%w: its length of %d bytes does not fit its layers", ErrBadHeader, len(header))
	}
	layers = make([]dumpLayer, head.Layers)
	if _, err := binary.Decode(header[read:], binary.LittleEndian, layers); err != nil {
		return head, nil, fmt.Errorf("%w: %w", ErrBadHeader, err)
	}
	return head, layers, checkLayout(head.Flags, layers)
}

// isOldHeader recognises by their lengths the headers of RedisBloom 2.2.0, and those of 2.0, which have no expansion.
func isOldHeader(size int, layers uint32) bool {
	const layerSize, startIn220, startIn20 = 49, 20, 16
	start := int64(size) - int64(layers)*layerSize
	return layers > 0 && (start == startIn220 || start == startIn20)
}

func checkLayout(flags uint32, layers []dumpLayer) error {
	powerOfTwo := flags&flagExactSizes == 0
	for _, l := range layers {
		powerOfTwo = powerOfTwo || l.Log2Bits > 0
	}
	switch {
	case flags&^knownFlags != 0:
		return fmt.Errorf("%w: unknown flags %#x", ErrBadHeader, flags)
	case flags&flagHash64 == 0:
		return fmt.Errorf("%w: 32-bit hashing", ErrOldLayout)
	case powerOfTwo:
		return fmt.Errorf("%w: sizes rounded to a power of two", ErrOldLayout)
	case flags&^flagNonScaling != currentFlags:
		return fmt.Errorf("%w: flags %d", ErrOldLayout, flags)
	}
	return nil
}

func importedState(head dumpHeader, layers []dumpLayer) (*state, error) {
	s := &state{config: Config{ErrorRate: layers[0].ErrorRate}, origin: &origin{expansion: head.Expansion}}
	if head.Flags&flagNonScaling == 0 {
		if head.Expansion == 0 {
			return nil, errors.New("a scaling filter has no expansion")
		}
		s.config.Expansion = int(head.Expansion)
		s.config.ErrorRate *= 2 // the first layer got half
	}
	var items uint64
	for i, l := range layers {
		if l.Bits%8 != 0 || l.Bits/8 != l.Bytes || l.Hashes > maxRounds {
			return nil, fmt.Errorf("layer %d has impossible sizes", i)
		}
		items += l.Items
		s.shapes = append(s.shapes, shape{geometry{capacity: l.Capacity, items: l.Items, rounds: uint16(l.Hashes), probes: 1}, l.Bytes})
		s.origin.layers = append(s.origin.layers, originLayer{l.ErrorRate, l.BitsPerItem})
	}
	if items != head.Items {
		return nil, errors.New("its items are not the sum of its layers'")
	}
	return s, s.validate()
}

func (f *Filter) redisBloomHeader() []byte {
	if !f.Imported() {
		return nil
	}
	head := dumpHeader{Items: f.Count(), Layers: uint32(len(f.layers())), Flags: currentFlags, Expansion: f.origin().expansion}
	if f.expansion == 0 {
		head.Flags |= flagNonScaling
	}
	layers := make([]dumpLayer, len(f.layers()))
	for i, l := range f.Layers() {
		layers[i] = dumpLayer{
			Bytes: l.Bytes, Bits: l.Bits, Items: l.Items, ErrorRate: l.ErrorRate,
			BitsPerItem: f.origin().layers[i].bitsPerItem, Hashes: uint32(l.Probes), Capacity: l.Capacity,
		}
	}
	// Append fails only for a type of no fixed size.
	header, _ := binary.Append(nil, binary.LittleEndian, head)
	header, _ = binary.Append(header, binary.LittleEndian, layers)
	return header
}

// importedShape sizes a layer as RedisBloom would, down to its shortened constants.
func importedShape(capacity uint64, rate float64) (shape, originLayer, error) {
	if rate == 0 {
		return shape{}, originLayer{}, ErrFull
	}
	bitsPerItem := -logarithm(rate) / 0.480453013918201
	size := math.Ceil(max(math.Floor(float64(capacity)*bitsPerItem), 1)/64) * 8
	if size > slab.MaxSize {
		return shape{}, originLayer{}, ErrNoMemory
	}
	rounds := uint16(math.Ceil(0.693147180559945 * bitsPerItem))
	return shape{geometry{capacity: capacity, rounds: rounds, probes: 1}, uint64(size)}, originLayer{rate, bitsPerItem}, nil
}
