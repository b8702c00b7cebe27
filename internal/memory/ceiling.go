package memory

import (
	"math"
	"slices"
	"sync"
	"syscall"

	"github.com/prometheus/procfs"
)

const (
	// heapReserve is left for the Go heap and for threads, beside what the process starts with.
	heapReserve = 128 << 20
	minMappable = 2 << 20
)

// Ceiling is the highest memory limit that the kernel would let the filters reach.
// It is half of what can be mapped, because a mapping is rounded up to whole huge
// pages, and because a deleted filter stays mapped until a snapshot has let go of it.
func Ceiling() int64 {
	const beyondAnyMachine = 1 << 60
	spare := mappable()
	if spare > beyondAnyMachine {
		return math.MaxInt64
	}
	return spare / 2
}

// mappable is how much more than at its start the process may map. These limits count
// address space, used or not, and the Go runtime alone reserves over a gigabyte of it.
func mappable() int64 {
	start := usageAtStart()
	spare := min(
		resourceLimit(syscall.RLIMIT_AS)-int64(start.VmSize),
		resourceLimit(syscall.RLIMIT_DATA)-int64(start.VmData),
		commitLimit()-int64(start.VmData))
	return max(spare-heapReserve, minMappable)
}

// usageAtStart is measured at its first call, which comes before any filter is loaded.
// It is zero on a system without /proc.
var usageAtStart = sync.OnceValue(func() (status procfs.ProcStatus) {
	if self, err := procfs.Self(); err == nil {
		status, _ = self.NewStatus()
	}
	return status
})

func resourceLimit(resource int) int64 {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(resource, &limit); err != nil {
		return math.MaxInt64
	}
	return int64(min(limit.Cur, math.MaxInt64))
}

// commitLimit is what all processes together may map, if Linux is set never to overcommit.
func commitLimit() int64 {
	const neverOvercommit = 2
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return math.MaxInt64
	}
	if mode, _ := proc.SysctlInts("vm.overcommit_memory"); !slices.Contains(mode, neverOvercommit) {
		return math.MaxInt64
	}
	info, err := proc.Meminfo()
	if err != nil || info.CommitLimitBytes == nil {
		return math.MaxInt64
	}
	return int64(*info.CommitLimitBytes)
}
