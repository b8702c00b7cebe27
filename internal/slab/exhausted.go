package slab

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// heapHeadroom is the address space that the Go runtime takes at a time to grow its heap.
	heapHeadroom = 64 << 20
	// headroomInterval is how many bytes of slabs are made between two checks of that headroom.
	headroomInterval = 4 << 20
)

const exhaustedMessage = `weir: stopping, as the system refuses more memory for filters (%d bytes: %v).
No acknowledged write is lost. Raise the limit on this process (ulimit -v or -d, LimitAS or LimitDATA
in systemd, or vm.overcommit_memory=2), and start weir again. A member of a group holds all of the
group's filters: you can also delete some through another member, and start this one on an empty directory.
`

// mustMap returns zeroed memory outside the Go heap, or ends the process. It cannot
// return an error: one that depended on the machine would make members of a group
// differ, or make a replay of the log refuse a write that was once acknowledged.
func mustMap(size int) []byte {
	// Released slabs are unmapped in the background, so space may be on its way.
	const attempts, pause = 200, 10 * time.Millisecond
	for attempt := 1; ; attempt++ {
		bytes, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
		if err == nil {
			return bytes
		}
		if attempt == attempts {
			fmt.Fprintf(os.Stderr, exhaustedMessage, size, err)
			os.Exit(1)
		}
		time.Sleep(pause)
	}
}

// mustHaveHeadroom ends the process if slabs have left the Go heap no way to grow.
// The runtime would soon end it anyway, with a trace and no advice.
func mustHaveHeadroom() {
	_ = unix.Munmap(mustMap(heapHeadroom)) // It cannot fail for a whole mapping.
}
