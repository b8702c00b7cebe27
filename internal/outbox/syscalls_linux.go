//go:build !race

package outbox

import (
	"syscall"
	"unsafe"
)

// These never block, so the scheduler need not hear of them. Telling it wakes
// its monitor thread, which adds a quarter to a lone request's time.

func read(fd int, buffer []byte) (int, error) { return transfer(syscall.SYS_READ, fd, buffer) }
func write(fd int, data []byte) (int, error)  { return transfer(syscall.SYS_WRITE, fd, data) }

func transfer(call uintptr, fd int, bytes []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(bytes))), uintptr(len(bytes)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
