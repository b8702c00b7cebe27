//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/redcon"

	"github.com/weir/weir/bench/load"
)

const (
	busyConnections = 50
	busyItems       = 10_000_000
	socketPatience  = 2 * time.Minute
)

// busy has clients fill a filter, and then look its items up.
func (t *trial) busy(ctx context.Context) error {
	s, err := t.reserve(ctx, "BF", "busy", t.count(busyItems))
	if err != nil {
		return err
	}
	adds, lookups := s.workload(s.add, 0, t.count(busyItems)), s.workload(s.exists, 0, t.count(busyItems))
	adds.Connections, lookups.Connections = busyConnections, busyConnections
	if err := t.grow(ctx, s, adds); err != nil {
		return err
	}
	return t.requireOnes(ctx, lookups)
}

// idle leaves connections as a pool does: used once, and expected to work later.
// They are bare sockets, because a client library would quietly replace one that the server had closed.
func (t *trial) idle(ctx context.Context) error {
	const items = 100
	request := encode(appendItems([]any{"BF.MEXISTS", "missing"}, 0, items))
	reply := fmt.Appendf(nil, "*%d\r\n%s", items, strings.Repeat(":0\r\n", items))
	conns := make([]net.Conn, t.count(idleConnections))
	for i := range conns {
		var err error
		if conns[i], err = new(net.Dialer).DialContext(ctx, "tcp", t.Addr); err != nil {
			return err
		}
		defer conns[i].Close()
		if err := exchange(conns[i], request, reply); err != nil {
			return err
		}
	}
	err := t.busy(ctx)
	for i := 0; i < len(conns) && err == nil; i++ {
		err = exchange(conns[i], request, reply)
	}
	return err
}

func exchange(conn net.Conn, request, want []byte) error {
	if err := send(conn, request); err != nil {
		return err
	}
	got := make([]byte, len(want))
	if n, err := io.ReadFull(conn, got); !bytes.Equal(got, want) {
		return errors.Join(fmt.Errorf("a connection was answered %.100q", got[:n]), err)
	}
	return nil
}

func send(conn net.Conn, request []byte) error {
	if err := conn.SetDeadline(time.Now().Add(socketPatience)); err != nil {
		return err
	}
	_, err := conn.Write(request)
	return err
}

// neverReading has one client send lookups and read nothing, beside the busy ones.
func (t *trial) neverReading(ctx context.Context) error {
	const mostSent = 2 << 30
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", t.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	others := make(chan error)
	go func() { others <- t.busy(ctx) }()
	request, sent := encode(appendItems([]any{"BF.MEXISTS", "missing"}, 0, batch)), 0
	for ; err == nil && sent < mostSent; sent += len(request) {
		err = cmp.Or(ctx.Err(), send(conn, request))
	}
	switch {
	case err == nil:
		err = fmt.Errorf("still connected after sending %s", megabytes(mostSent))
	case errors.Is(err, syscall.EPIPE), errors.Is(err, syscall.ECONNRESET):
		t.note("cut off after sending %s", megabytes(int64(sent)))
		err = nil
	}
	return cmp.Or(err, <-others)
}

func appendItems(args []any, from, count uint64) []any {
	for id := range count {
		args = append(args, load.Item(from+id))
	}
	return args
}

func encode(args []any) []byte { return redcon.AppendAny(nil, args) }
