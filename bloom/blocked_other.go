//go:build !amd64 || purego

package bloom

func aimBlocked(b *batch, bytes []byte, key uint64, list []uint8) {
	aimBlockedGo(b, bytes, key, list)
}

func siftBlocked(b *batch, bytes []byte, probes uint8, list []uint8) int {
	return siftBlockedGo(b, bytes, probes, list)
}

func setBlocked(b *batch, l *layer, salt uint64, list []uint8, added []bool) int {
	return setBlockedGo(b, l, salt, list, added)
}
