//go:build !linux

package outbox

import "golang.org/x/sys/unix"

const hangUpEvents = unix.POLLHUP
