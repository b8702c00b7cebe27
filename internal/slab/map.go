package slab

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// mapBytes panics on failure: an error that depends on the machine could make
// a replay of the log refuse a write that was once acknowledged.
func mapBytes(size, room int) []byte {
	bytes, err := unix.Mmap(-1, 0, roundUp(room, mapThreshold),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		panic(fmt.Sprintf("mapping %d bytes for a filter: %v", size, err))
	}
	// A last, partly used huge page would be resident in full.
	adviseHugePages(bytes[:size&^(mapThreshold-1)])
	return bytes[:size]
}

// unmapBytes returns at once: a gigabyte takes milliseconds, and the caller holds up readers.
func unmapBytes(bytes []byte) {
	go func() {
		if err := unix.Munmap(bytes[:cap(bytes)]); err != nil {
			panic(fmt.Sprintf("unmapping a filter: %v", err))
		}
	}()
}
