//go:build !purego

package bloom

import "golang.org/x/sys/cpu"

func siftBlocked(b *batch, bytes []byte, probes uint8, list []uint8) int {
	if cpu.X86.HasAVX2 {
		return siftBlockedAVX2(b, bytes, probes, list)
	}
	return siftBlockedGo(b, bytes, probes, list)
}

func setBlocked(b *batch, l *layer, salt uint64, list []uint8, added []bool) int {
	if cpu.X86.HasAVX2 {
		return setBlockedAVX2(b, l.slab.Bytes, roundKey(salt, 0), l.rounds, l.probes, list, added)
	}
	return setBlockedGo(b, l, salt, list, added)
}

// aimBlocked is aimBlockedGo with each prefetch issued as soon as it is known.
//
//go:noescape
func aimBlocked(b *batch, bytes []byte, key uint64, list []uint8)

// locateBlocked is locateBlockedGo without its bounds checks.
//
//go:noescape
func locateBlocked(b *batch, size int, key uint64, from, to int)

// siftBlockedAVX2 is siftBlockedGo with a round's probes side by side.
//
//go:noescape
func siftBlockedAVX2(b *batch, bytes []byte, probes uint8, list []uint8) (passed int)

// setBlockedAVX2 is setBlockedGo with a round's bits set in one step. It also starts loading the lines of b.ahead.
//
//go:noescape
func setBlockedAVX2(b *batch, bytes []byte, firstKey uint64, rounds uint16, probes uint8, list []uint8, added []bool) (count int)
