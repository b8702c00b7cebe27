//go:build linux

package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Stream is a command that is sent at a steady rate, on a connection of its own.
type Stream struct {
	Command
	Interval time.Duration
}

// Timings is what Pace measured of one stream.
type Timings struct {
	Items, Ones uint64
	Waits       []time.Duration // of each command, shortest first
}

// Quantile returns the wait that the given share of commands did not exceed.
func (t Timings) Quantile(share float64) time.Duration {
	return t.Waits[min(int(share*float64(len(t.Waits))), len(t.Waits)-1)]
}

// Pace sends streams until ctx ends, and then collects the last replies. A command goes out when it
// is due, answered or not, and its wait counts from then, so a stall weighs as much as it lasts.
func Pace(ctx context.Context, addr string, seed uint64, streams ...Stream) ([]Timings, error) {
	var pacers []*pacer
	for _, s := range streams {
		c, err := dial(addr, Workload{})
		if err != nil {
			return nil, fmt.Errorf("connect to %s: %w", addr, err)
		}
		defer unix.Close(c.fd)
		request := newRequest(Workload{Commands: []Command{s.Command}, Pipeline: 1, Seed: seed})
		pacers = append(pacers, &pacer{connection: c, request: request, interval: s.Interval})
	}
	if err := pace(ctx, pacers); err != nil {
		return nil, err
	}
	var timings []Timings
	for _, p := range pacers {
		slices.Sort(p.waits)
		ones := p.ones - p.sent*p.request.headerOnes
		timings = append(timings, Timings{Items: uint64(p.sent) * p.request.items, Ones: uint64(ones), Waits: p.waits})
	}
	return timings, nil
}

func pace(ctx context.Context, pacers []*pacer) error {
	var polled []unix.PollFd
	for _, p := range pacers {
		polled = append(polled, unix.PollFd{Fd: int32(p.fd), Events: unix.POLLIN})
	}
	buffer, start := make([]byte, 64<<10), time.Now()
	for sending := true; sending || slices.ContainsFunc(pacers, (*pacer).waiting); sending = ctx.Err() == nil {
		wake := time.Since(start) + time.Second
		for _, p := range pacers {
			if !sending {
				break
			}
			if err := p.send(time.Since(start)); err != nil {
				return err
			}
			wake = min(wake, p.due(p.sent))
		}
		timeout := unix.NsecToTimespec(int64(max(0, wake-time.Since(start)))) // Go's timers are too coarse
		if _, err := unix.Ppoll(polled, &timeout, nil); err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		for _, p := range pacers {
			if err := p.receive(buffer, start); err != nil {
				return err
			}
		}
	}
	return nil
}

type pacer struct {
	*connection
	request           *request
	interval          time.Duration
	sent, lines, ones int
	waits             []time.Duration
}

func (p *pacer) due(command int) time.Duration { return time.Duration(command) * p.interval }

func (p *pacer) waiting() bool { return len(p.waits) < p.sent }

func (p *pacer) send(now time.Duration) error {
	for ; p.due(p.sent) <= now; p.sent++ {
		if p.request.exhausted() {
			return errors.New("a stream ran out of ids")
		}
		if _, err := p.stream.Write(p.request.next()); err != nil {
			return err
		}
	}
	return nil
}

func (p *pacer) receive(buffer []byte, start time.Time) error {
	if !p.waiting() {
		return nil
	}
	lines, ones, err := p.count(buffer, p.request.yes)
	p.lines, p.ones = p.lines+lines, p.ones+ones
	now := time.Since(start)
	for len(p.waits) < p.lines/p.request.replyLines {
		p.waits = append(p.waits, now-p.due(len(p.waits)))
	}
	if err == nil && now-p.due(len(p.waits)) > replyTimeout {
		return fmt.Errorf("no reply for %s", replyTimeout)
	}
	return err
}
