package sharing

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// NewFile returns the descriptor of size zeroed bytes, which are in no file system.
func NewFile(size int) (int, error) {
	file, err := unix.MemfdCreate("weir", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return 0, os.NewSyscallError("memfd_create", err)
	}
	if err := unix.Ftruncate(file, int64(size)); err != nil {
		_ = unix.Close(file)
		return 0, os.NewSyscallError("ftruncate", err)
	}
	return file, nil
}

// Seal leaves the mappings that exist as the only way to change a file, whoever opens it and however.
func Seal(file int) error {
	_, err := unix.FcntlInt(uintptr(file), unix.F_ADD_SEALS, unix.F_SEAL_FUTURE_WRITE|unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	return os.NewSyscallError("sealing shared memory", err)
}

// Populate gives memory to part of a writable mapping that holds nothing yet, as a huge page if it can.
// A kernel that refuses costs only speed.
func Populate(memory []byte) {
	memory[0] = 0 // A range with no page at all cannot be collapsed.
	if len(memory) < HugePageSize || unix.Madvise(memory, unix.MADV_COLLAPSE) != nil {
		_ = unix.Madvise(memory, unix.MADV_POPULATE_WRITE)
	}
}

// ErrUnread means that the peer has yet to read what was sent before.
var ErrUnread = errors.New("earlier replies have not been read")

// Send sends one byte with descriptors over a Unix socket, and never waits. It refuses
// while anything is unread, so that a peer cannot pile up descriptors in the kernel.
func Send(socket syscall.Conn, first byte, files []int) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	closedErr := raw.Control(func(fd uintptr) {
		if unread, _ := unix.IoctlGetInt(int(fd), unix.SIOCOUTQ); unread > 1 { // 1 is a message that is being freed
			err = ErrUnread
			return
		}
		err = os.NewSyscallError("sendmsg", unix.Sendmsg(int(fd), []byte{first}, unix.UnixRights(files...), nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL))
	})
	return errors.Join(closedErr, err)
}
