package slab

import "golang.org/x/sys/unix"

// A kernel without huge pages refuses the advice, which costs only speed.
func adviseHugePages(bytes []byte) { _ = unix.Madvise(bytes, unix.MADV_HUGEPAGE) }

// collapse moves bytes into huge pages, if Linux is 6.1 or later and has some free.
func collapse(bytes []byte) bool { return unix.Madvise(bytes, unix.MADV_COLLAPSE) == nil }

// populate takes the fault of a write to bytes in a system call, during which
// other goroutines can run. If the kernel refuses, the write takes it.
func populate(bytes []byte) { _ = unix.Madvise(bytes, unix.MADV_POPULATE_WRITE) }
