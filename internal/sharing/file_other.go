//go:build !linux

package sharing

import (
	"errors"
	"syscall"
)

var errNeedsLinux = errors.New("only Linux can share memory that a client cannot write to")

// NewFile always fails on this system.
func NewFile(int) (int, error) { return 0, errNeedsLinux }

// Seal always fails on this system.
func Seal(int) error { return errNeedsLinux }

// Populate does nothing on this system.
func Populate([]byte) {}

// Send always fails on this system.
func Send(syscall.Conn, byte, []int) error { return errNeedsLinux }
