// Package prefetch asks the processor to load cache lines ahead of their use,
// so that a batch of lookups waits for memory once instead of once an item.
package prefetch

import "unsafe"

// At starts loading the line at an address.
func At(address unsafe.Pointer) { Lines(unsafe.Slice((*byte)(address), 0), []uint64{0}) }

// Object starts loading all of a value of up to 128 bytes.
func Object[T any](value *T) {
	last := uint64(unsafe.Sizeof(*value)) - 1
	Lines(unsafe.Slice((*byte)(unsafe.Pointer(value)), 0), []uint64{0, last / 2, last})
}
