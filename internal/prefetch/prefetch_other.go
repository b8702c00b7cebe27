//go:build !(amd64 || arm64) || purego

package prefetch

// Lines does nothing on this processor.
func Lines([]byte, []uint64) {}
