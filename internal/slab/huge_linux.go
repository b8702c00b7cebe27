package slab

import "golang.org/x/sys/unix"

// A kernel without huge pages refuses the advice, which costs only speed.
func adviseHugePages(bytes []byte) { _ = unix.Madvise(bytes, unix.MADV_HUGEPAGE) }
