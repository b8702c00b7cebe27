//go:build !amd64 || purego

package bloom

func aimBlocked(b *batch, bytes []byte, key uint64, list []uint8) {
	aimBlockedGo(b, bytes, key, list)
}

func locateBlocked(b *batch, size int, key uint64, from, to int) {
	locateBlockedGo(b, size, key, from, to)
}

func siftBlocked(b *batch, bytes []byte, probes uint8, list []uint8) int {
	return siftBlockedGo(b, bytes, probes, list)
}

func setBlocked(b *batch, l *layer, salt uint64, list []uint8, added []bool) int {
	return setBlockedGo(b, l, salt, list, added)
}

// Without vectors, small layers are searched one by one as the others are.
func (*Filter) screenable([]layer) int { return 0 }

func (*Filter) screen(*batch, []layer, []uint8, []bool) {}
