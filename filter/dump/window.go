package dump

import (
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/slab"
)

// windowLayers are those that a filter with a window had when its dump began.
// It may drop some meanwhile, which moves the offsets of the others.
type windowLayers struct {
	slabs []*slab.Slab
	sizes []uint64
}

// layersOf returns nil for a filter that has no window.
func layersOf(f *filter.Filter) *windowLayers {
	if f.Window() == 0 {
		return nil
	}
	layers := &windowLayers{slabs: f.Slabs()}
	for _, s := range layers.slabs {
		layers.sizes = append(layers.sizes, uint64(len(s.Bytes)))
	}
	return layers
}

// bytes is f.DumpBytes as of the dump's start. A layer that has been dropped since reads as empty, as its items are due to be gone.
func (l *windowLayers) bytes(f *filter.Filter, offset uint64) []byte {
	if l == nil {
		return f.DumpBytes(offset)
	}
	i := 0
	for ; offset >= l.sizes[i]; i++ {
		offset -= l.sizes[i]
	}
	if !slices.Contains(f.Slabs(), l.slabs[i]) {
		return make([]byte, min(l.sizes[i]-offset, maxChunkSize))
	}
	return l.slabs[i].Bytes[offset:]
}
