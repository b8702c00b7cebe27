//go:build (amd64 || arm64) && !purego

package prefetch

// Lines starts loading the line at each offset. It never faults.
//
//go:noescape
func Lines(bytes []byte, offsets []uint64)
