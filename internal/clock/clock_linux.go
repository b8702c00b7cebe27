package clock

import "golang.org/x/sys/unix"

// Linux's CLOCK_MONOTONIC, which Go's own clock reads, stops during a suspend.
const id = unix.CLOCK_BOOTTIME
