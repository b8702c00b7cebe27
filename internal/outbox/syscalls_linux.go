//go:build !race

package outbox

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These never block, so the scheduler need not hear of them. Telling it wakes
// its monitor thread, which adds a quarter to a lone request's time.
// The calls for sockets skip the checks that the kernel makes for files.

func read(fd int, buffer []byte) (int, error) { return transfer(unix.SYS_RECVFROM, fd, buffer) }
func write(fd int, data []byte) (int, error)  { return transfer(unix.SYS_SENDTO, fd, data) }

func transfer(call uintptr, fd int, bytes []byte) (int, error) {
	n, _, errno := syscall.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(bytes))), uintptr(len(bytes)), 0, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
