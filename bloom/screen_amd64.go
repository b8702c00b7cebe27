//go:build !purego

package bloom

import (
	"math/bits"
	"slices"

	"golang.org/x/sys/cpu"
)

// A filter that has grown from nothing has many small layers, and an absent item
// must fail in each. An item's first round picks the same bits in every layer, and
// only its line differs. So those bits are worked out once, and one pass tries
// them on all the layers that are small enough to be in a cache.

const (
	maxScreenedSize = 256 << 10
	// The newest layers hold most of the items, and an item that passes costs more this way.
	unscreened = 3
	// Fewer layers than this are searched faster one by one.
	minScreened = 3
	// maxScreened is the number of layers in one pass.
	maxScreened = 16
)

// target is a layer as the assembly code sees it.
type target struct {
	bytes  []byte
	unused uint64 // the probes that it lacks
}

// screenable is how many of the oldest layers are to be given to screen.
func (f *Filter) screenable(layers []layer) (count int) {
	if len(layers) < unscreened+minScreened || f.Imported() || !cpu.X86.HasAVX2 || !cpu.X86.HasBMI2 {
		return 0
	}
	for count < len(layers)-unscreened && len(layers[count].slab.Bytes) <= maxScreenedSize {
		count++
	}
	return count * oneIf(count >= minScreened)
}

// screen marks the listed items that any of layers holds as found.
func (f *Filter) screen(b *batch, layers []layer, list []uint8, found []bool) {
	var targets [maxScreened]target
	for layers := range slices.Chunk(layers, maxScreened) {
		for i := range layers {
			targets[i] = target{layers[i].slab.Bytes, uint64(maxProbes - layers[i].probes)}
		}
		screenAVX2(b, targets[:len(layers)], roundKey(f.salt, 0), list)
		for n, i := range list {
			for passed := b.places[n]; passed != 0 && !found[i]; passed &= passed - 1 {
				found[i] = layers[len(layers)-1-bits.TrailingZeros64(passed)].hasBlocked(b.hashes[i], f.salt)
			}
		}
	}
}

// screenAVX2 gives each entry of the list, in place of its place, a bit for each
// target that says whether the item passes the round there. The last target's is the lowest.
//
//go:noescape
func screenAVX2(b *batch, targets []target, key uint64, list []uint8)
