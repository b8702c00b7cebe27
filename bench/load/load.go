//go:build linux

// Package load drives filter commands at a RESP2 server.
//
// General clients spend more CPU on an item than a fast filter server does.
// This one runs on one thread, patches ids into a prebuilt request, and reads
// replies by counting their line ends and their ones.
package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Command describes commands that answer 0 or 1 for each item.
type Command struct {
	Words       string // all that precedes the items, such as "CF.INSERT key ITEMS"
	Items       int    // in each command
	From, Count uint64 // the range of ids, all below 2^32
	InOrder     bool   // each id once, instead of at random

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
}

// Result is what a run measured.
type Result struct {
	Items, Ones uint64
	Elapsed     time.Duration
	P99         time.Duration // of the wait for a whole pipeline's replies
}

const replyTimeout = time.Minute

// Run sends the workload to an IPv4 address until its time is up, or too few
// in-order ids are left to fill a pipeline. An error reply ends it with an error.
func Run(ctx context.Context, addr string, w Workload) (Result, error) {
	poller, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return Result{}, err
	}
	defer unix.Close(poller)
	d := driver{request: newRequest(w), poller: poller, limit: w.Duration, buffer: make([]byte, 256<<10)}
	defer d.hangUp()
	for range w.Connections {
		if err := d.dial(addr); err != nil {
			return Result{}, fmt.Errorf("connect to %s: %w", addr, err)
		}
	}
	if err := d.run(ctx); err != nil {
		return Result{}, err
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

type connection struct {
	fd, linesLeft int
	sentAt        time.Duration
}

type driver struct {
	request     *request
	poller      int
	connections []*connection
	buffer      []byte
	start       time.Time
	limit       time.Duration
	waiting     int // connections with a request in flight
	ones        int
	waits       []time.Duration
}

func (d *driver) dial(addr string) error {
	server, err := netip.ParseAddrPort(addr)
	if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(len(d.connections))}
	d.connections = append(d.connections, &connection{fd: fd})
	return errors.Join(
		unix.Connect(fd, &unix.SockaddrInet4{Port: int(server.Port()), Addr: server.Addr().As4()}),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.EpollCtl(d.poller, unix.EPOLL_CTL_ADD, fd, &event),
	)
}

func (d *driver) hangUp() {
	for _, c := range d.connections {
		_ = unix.Close(c.fd)
	}
}

func (d *driver) run(ctx context.Context) error {
	d.start = time.Now()
	for _, c := range d.connections {
		if err := d.send(c, time.Since(d.start)); err != nil {
			return err
		}
	}
	events := make([]unix.EpollEvent, len(d.connections))
	for d.waiting > 0 && ctx.Err() == nil {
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
	c.linesLeft, c.sentAt = d.request.replyLines, now
	for rest := d.request.next(); len(rest) > 0; {
		n, err := unix.Write(c.fd, rest)
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

func (d *driver) receive(c *connection) error {
	n, err := unix.Read(c.fd, d.buffer)
	if err != nil {
		return err
	}
	if n == 0 {
		return errors.New("the server closed a connection")
	}
	replies := d.buffer[:n]
	if at := bytes.IndexByte(replies, '-'); at >= 0 {
		return fmt.Errorf("the server said %.100q", replies[at:])
	}
	d.ones += bytes.Count(replies, []byte("1"))
	if c.linesLeft -= bytes.Count(replies, []byte("\n")); c.linesLeft > 0 {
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
