package clock

import "golang.org/x/sys/unix"

func now() Time {
	var reading unix.Timespec
	if err := unix.ClockGettime(id, &reading); err != nil {
		panic("clock: " + err.Error())
	}
	return Time(reading.Nano())
}
