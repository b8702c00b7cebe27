package slab

import (
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mapBytes gives the slab its bytes outside the Go heap, with at least that capacity.
func (s *Slab) mapBytes(size, capacity int, gradual bool) {
	capacity += size/hugePageSize + 1 // for countDirtyPage's counts
	s.Bytes, s.gradual = mustMap(roundUp(capacity, hugePageSize))[:size], gradual
	if !gradual {
		s.wantHugePages()
	}
}

// wantHugePages leaves out a last, partly used one, which would be resident in full.
func (s *Slab) wantHugePages() { adviseHugePages(s.Bytes[:len(s.Bytes)&^(hugePageSize-1)]) }

// countDirtyPage notes that a page is turning dirty. Once that has happened as often as
// a huge page has pages, they become one. The counts follow the end of Bytes.
func (s *Slab) countDirtyPage(page int) {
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
	case *count == enough && s.gradual:
		if collapsed := collapse(huge); !collapsed {
			s.wantHugePages() // The kernel then makes them in its own time.
		}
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
