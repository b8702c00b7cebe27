//go:build linux

// Package load drives filter commands at a Redis-protocol server.
//
// General clients spend more CPU on an item than a fast filter server does.
// This one runs on one thread, patches ids into a prebuilt request, and reads
// replies by counting their line ends and their ones.
package load

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Command describes commands that answer 0 or 1 for each item.
type Command struct {
	Words       string // all that precedes the items, such as "CF.INSERT key ITEMS", but for a bulk command's count and separator
	Items       int    // in each command
	From, Count uint64 // the range of ids, all below 2^32
	InOrder     bool   // each id once, instead of at random
	SameIDs     bool   // those of the command before, which must have the same range and draw at random

	// Lengths are the items' sizes in bytes: a lone 4, or each at least 8. The default is 16. Id i has
	// Lengths[i % len(Lengths)], if their number divides From, Count and a pipeline's in-order items.
	Lengths []int

	// If Keys is set, the key's name gets the suffix id / IDsPerKey % Keys, from the command's last id.
	Keys, IDsPerKey uint64
}

// Workload is what Run sends. Each connection sends a pipeline, waits for all its replies, and repeats.
type Workload struct {
	Commands    []Command // taken in turn to fill the pipeline
	Pipeline    int
	Connections int
	Duration    time.Duration // 0 for no limit
	Seed        uint64

	Transaction bool // MULTI and EXEC enclose each pipeline
	RESP3       bool
	ReadOnly    bool   // each connection starts with READONLY
	Then        string // a command after each pipeline, such as WAIT or WAITAOF
	TLS         *tls.Config
	Yes         byte // what Result.Ones counts in replies; by default '1', or in RESP3 't'

	// Interrupt, if set, is called once the last in-order ids are sent, before their replies are read.
	// The run then ends, and its result is only the Items before the first unanswered pipeline.
	Interrupt func()
}

// Result is what a run measured.
type Result struct {
	Items, Ones uint64
	Elapsed     time.Duration
	P99         time.Duration // of the wait for a whole pipeline's replies
}

const replyTimeout = time.Minute

// Run sends the workload to an IPv4 address or a Unix socket's path until its time is up, or too few
// in-order ids are left to fill a pipeline. An error reply ends it with an error.
func Run(ctx context.Context, addr string, w Workload) (Result, error) {
	poller, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return Result{}, err
	}
	defer unix.Close(poller)
	d := driver{request: newRequest(w), poller: poller, limit: w.Duration, impatient: w.Interrupt != nil, buffer: make([]byte, 256<<10)}
	defer d.hangUp()
	for range w.Connections {
		if err := d.dial(addr, w); err != nil {
			return Result{}, fmt.Errorf("connect to %s: %w", addr, err)
		}
	}
	if err := d.run(ctx); err != nil {
		return Result{}, err
	}
	if w.Interrupt != nil {
		w.Interrupt()
		return Result{Items: uint64(d.firstUnanswered()) * d.request.items}, nil
	}
	elapsed, rounds := time.Since(d.start), len(d.waits)
	if rounds == 0 {
		return Result{}, errors.New("too few ids to fill one pipeline")
	}
	slices.Sort(d.waits)
	return Result{
		Items:   uint64(rounds) * d.request.items,
		Ones:    uint64(d.ones - rounds*d.request.headerOnes),
		Elapsed: elapsed,
		P99:     d.waits[rounds*99/100],
	}, nil
}

type driver struct {
	request     *request
	poller      int
	connections []*connection
	buffer      []byte
	start       time.Time
	limit       time.Duration
	impatient   bool // it does not wait for the last replies
	sent        int  // pipelines
	waiting     int  // connections with a request in flight
	ones        int
	waits       []time.Duration
}

func (d *driver) dial(addr string, w Workload) error {
	c, err := dial(addr, w)
	if err != nil {
		return err
	}
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(len(d.connections))}
	d.connections = append(d.connections, c)
	return unix.EpollCtl(d.poller, unix.EPOLL_CTL_ADD, c.fd, &event)
}

func (d *driver) hangUp() {
	for _, c := range d.connections {
		_ = unix.Close(c.fd)
	}
}

func (d *driver) firstUnanswered() int {
	first := d.sent
	for _, c := range d.connections {
		if c.linesLeft > 0 {
			first = min(first, c.pipeline)
		}
	}
	return first
}

func (d *driver) over() bool { return d.waiting == 0 || d.impatient && d.request.exhausted() }

func (d *driver) run(ctx context.Context) error {
	d.start = time.Now()
	for _, c := range d.connections {
		if err := d.send(c, time.Since(d.start)); err != nil {
			return err
		}
	}
	events := make([]unix.EpollEvent, len(d.connections))
	for !d.over() && ctx.Err() == nil {
		ready, err := unix.EpollWait(d.poller, events, int(replyTimeout.Milliseconds()))
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case ready == 0:
			return fmt.Errorf("no reply for %s", replyTimeout)
		}
		for _, event := range events[:ready] {
			if d.over() {
				break
			}
			if err := d.receive(d.connections[event.Fd]); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// send starts a connection's next pipeline, unless the run is over.
func (d *driver) send(c *connection, now time.Duration) error {
	if d.request.exhausted() || (d.limit > 0 && now >= d.limit) {
		return nil
	}
	d.waiting++
	c.linesLeft, c.sentAt, c.pipeline = d.request.replyLines, now, d.sent
	d.sent++
	_, err := c.stream.Write(d.request.next())
	return err
}

func (d *driver) receive(c *connection) error {
	lines, ones, err := c.count(d.buffer, d.request.yes)
	if err != nil {
		return err
	}
	d.ones += ones
	c.linesLeft -= lines
	if c.linesLeft > 0 {
		return nil
	}
	if c.linesLeft < 0 {
		return errors.New("the server sent more replies than were asked for")
	}
	now := time.Since(d.start)
	d.waits = append(d.waits, now-c.sentAt)
	d.waiting--
	return d.send(c, now)
}
