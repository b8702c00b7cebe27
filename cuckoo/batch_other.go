//go:build !amd64 || purego

package cuckoo

import "github.com/weir/weir/internal/slab"

func (p plain[S]) fetch(b *batch, multiplier uint64, hashes []Hash, from int, both bool) {
	p.fetchPortable(b, multiplier, hashes, from, both)
}

func (p plain[S]) probe(b *batch, found []bool) { p.probePortable(b, found) }

func (p plain[S]) place(b *batch, memory *slab.Slab, start, end int, stopAtHeld bool) int {
	return p.placePortable(b, memory, start, end, stopAtHeld)
}
