package filter

import (
	"errors"
	"fmt"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/lzf"
	"github.com/weir/weir/internal/slab"
)

// ErrLayers means that a dump's bytes do not fit its header.
var ErrLayers = errors.New("the layers are not those that the header describes")

// LoadWhole loads all of a dump at once, or changes nothing. The filter takes its key as one that is renamed to it would.
type LoadWhole struct {
	Header  LoadHeader
	Layers  []Layer
	Replace bool
	// Millis and Relative are the filter's deadline, as in [Expire]. With 0 it has none.
	Millis   int64
	Relative bool
}

// Layer is the bytes of one of a filter's slabs.
type Layer struct {
	Bytes []byte
	// Compressed bytes are LZF. They expand straight into the slab, so only the memory limit decides how large they may get.
	Compressed bool
}

func (*LoadWhole) op() op { return opLoadWhole }

func (m *LoadWhole) level() Level { return max(SecondLevel, m.Header.level()) }

func (m *LoadWhole) code(c *codec.Codec) {
	m.Header.code(c)
	codec.List(c, &m.Layers, func(l *Layer) {
		c.Bytes(&l.Bytes)
		c.Bool(&l.Compressed)
	})
	c.Bool(&m.Replace)
	codec.Int(c, &m.Millis)
	c.Bool(&m.Relative)
}

func (m *LoadWhole) apply(tx *Tx) Result {
	key := m.Header.Key
	if !m.Replace && tx.At(key) != nil {
		return Result{Err: ErrExists}
	}
	f, err := m.Header.newFilter(tx)
	if err != nil {
		return Result{Err: err}
	}
	transfer := Transfer{To: key}
	err = transfer.check(tx, f)
	if err == nil {
		err = m.fill(f.Slabs())
	}
	if err != nil {
		f.free()
		return Result{Err: err}
	}
	result := transfer.finish(tx, f)
	if m.Millis != 0 {
		(&Expire{Key: key, Millis: m.Millis, Relative: m.Relative}).apply(tx)
	}
	return result
}

func (m *LoadWhole) fill(slabs []*slab.Slab) error {
	if len(slabs) != len(m.Layers) {
		return ErrLayers
	}
	for i, s := range slabs {
		if err := m.Layers[i].fill(s); err != nil {
			return err
		}
		s.Pool().Step()
	}
	return nil
}

// fill writes to a slab that is new, and so is in no snapshot.
func (l Layer) fill(s *slab.Slab) error {
	if !l.Compressed {
		if len(l.Bytes) != len(s.Bytes) {
			return ErrLayers
		}
		s.Write(0, l.Bytes)
		return nil
	}
	if len(s.Bytes)/lzf.MaxRatio > len(l.Bytes) { // so that a few bytes cannot make it touch gigabytes
		return ErrLayers
	}
	for page := range s.Pages() {
		s.Touch(uint64(page) * slab.PageSize)
	}
	if err := lzf.Expand(s.Bytes, l.Bytes, s.Pool().Step); err != nil {
		return fmt.Errorf("%w: %w", ErrLayers, err)
	}
	return nil
}
