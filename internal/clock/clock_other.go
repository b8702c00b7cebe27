//go:build !linux

package clock

import "golang.org/x/sys/unix"

// On macOS, CLOCK_MONOTONIC runs through a suspend.
const id = unix.CLOCK_MONOTONIC
