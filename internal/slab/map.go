package slab

import (
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mapBytes panics on failure: an error that depends on the machine could make
// a replay of the log refuse a write that was once acknowledged.
func (s *Slab) mapBytes(size, room int, gradual bool) {
	room += size/hugePageSize + 1 // for warm's counts
	bytes, err := unix.Mmap(-1, 0, roundUp(room, hugePageSize),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		panic(fmt.Sprintf("mapping %d bytes for a filter: %v", size, err))
	}
	s.Bytes, s.gradual = bytes[:size], gradual
	if !gradual {
		s.wantHugePages()
	}
}

// wantHugePages leaves out a last, partly used one, which would be resident in full.
func (s *Slab) wantHugePages() { adviseHugePages(s.Bytes[:len(s.Bytes)&^(hugePageSize-1)]) }

// warm notes that a page is turning dirty. Once that has happened as often as
// a huge page has pages, they become one. The counts follow the end of Bytes.
func (s *Slab) warm(page int) {
	const enough = hugePageSize / PageSize
	skew := int(uintptr(unsafe.Pointer(unsafe.SliceData(s.Bytes))) % hugePageSize)
	start := (skew+page*PageSize)&^(hugePageSize-1) - skew
	if start < 0 || start+hugePageSize > len(s.Bytes) {
		return
	}
	huge, count := s.Bytes[start:start+hugePageSize], &s.Bytes[:cap(s.Bytes)][len(s.Bytes)+start/hugePageSize]
	if *count == enough {
		return
	}
	*count++
	switch {
	case *count == 1 && !s.gradual:
		populate(s.Page(page)[:1])
	case *count == enough && s.gradual && !collapse(huge):
		s.wantHugePages() // which the kernel then makes in its own time
	}
}

// unmapBytes returns at once: a gigabyte takes milliseconds, and the caller holds up readers.
func unmapBytes(bytes []byte) {
	const step = 32 * hugePageSize
	go func() {
		// On a single core, readers run only in the pauses.
		for rest := bytes; len(rest) > step; rest = rest[step:] {
			_ = unix.Madvise(rest[:step], unix.MADV_DONTNEED) // Munmap frees whatever this does not
			time.Sleep(time.Millisecond)
		}
		if err := unix.Munmap(bytes[:cap(bytes)]); err != nil {
			panic(fmt.Sprintf("unmapping a filter: %v", err))
		}
	}()
}
