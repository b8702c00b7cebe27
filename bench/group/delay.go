//go:build linux

package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"time"
)

// delayTo returns an address that leads to target, where every byte arrives a fixed time late. It serves until ctx ends.
func delayTo(ctx context.Context, target string, delay time.Duration) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(ctx, caller, target, delay)
		}
	}()
	return listener.Addr().String(), nil
}

func forward(ctx context.Context, caller net.Conn, target string, delay time.Duration) {
	defer caller.Close()
	callee, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	line := delayLine{delay, make(chan packet, 4096)}
	go line.deliver(callee)
	go func() {
		defer close(line.packets)
		_, _ = io.Copy(line, caller)
	}()
	_, _ = io.Copy(caller, callee)
}

type packet struct {
	data []byte
	due  time.Time
}

// A delayLine holds many writes at once, as a long wire does.
type delayLine struct {
	delay   time.Duration
	packets chan packet
}

func (l delayLine) Write(data []byte) (int, error) {
	l.packets <- packet{bytes.Clone(data), time.Now().Add(l.delay)}
	return len(data), nil
}

func (l delayLine) deliver(to net.Conn) {
	defer to.Close()
	for p := range l.packets {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // a failure ends the reading too
	}
}
