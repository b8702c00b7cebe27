package disk

import "golang.org/x/sys/unix"

// uncache drops a file's synced pages from the kernel's cache. A refusal costs only speed.
func uncache(fd uintptr) { _ = unix.Fadvise(int(fd), 0, 0, unix.FADV_DONTNEED) }
