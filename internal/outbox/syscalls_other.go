//go:build !linux || race

package outbox

import "syscall"

func read(fd int, buffer []byte) (int, error) { return syscall.Read(fd, buffer) }
func write(fd int, data []byte) (int, error)  { return syscall.Write(fd, data) }
