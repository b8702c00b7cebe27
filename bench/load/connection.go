//go:build linux

package load

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// socket is a descriptor that bypasses Go's poller.
type socket struct {
	net.Conn  // nil: TLS needs the type, but only reads and writes
	fd        int
	readFlags int
}

func (s *socket) Read(p []byte) (int, error) {
	n, _, err := unix.Recvfrom(s.fd, p, s.readFlags)
	if err != nil {
		return 0, err
	}
	if n == 0 {
		return 0, errors.New("the server closed a connection")
	}
	return n, nil
}

func (s *socket) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); {
		n, err := unix.Write(s.fd, p[sent:])
		if err != nil {
			return sent, err
		}
		sent += n
	}
	return len(p), nil
}

type connection struct {
	socket
	stream    io.ReadWriter // the socket, or TLS over it
	encrypted bool
	pipeline  int // the number of the last one sent
	linesLeft int
	sentAt    time.Duration
}

func dial(addr string, w Workload) (*connection, error) {
	family, server := unix.AF_UNIX, unix.Sockaddr(&unix.SockaddrUnix{Name: addr})
	if ip, err := netip.ParseAddrPort(addr); err == nil {
		family, server = unix.AF_INET, &unix.SockaddrInet4{Port: int(ip.Port()), Addr: ip.Addr().As4()}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	c := &connection{socket: socket{fd: fd}}
	if err = unix.Connect(fd, server); err == nil && family == unix.AF_INET {
		err = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	}
	if err == nil {
		err = c.handshake(w)
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	c.readFlags = unix.MSG_DONTWAIT
	return c, nil
}

// handshake readies the connection before the clock starts.
func (c *connection) handshake(w Workload) error {
	c.stream = &c.socket
	if w.TLS != nil {
		client := tls.Client(&c.socket, w.TLS)
		c.stream, c.encrypted = client, true
		if err := client.Handshake(); err != nil {
			return err
		}
	}
	var greeting []byte
	if w.RESP3 {
		greeting = appendCommand(greeting, "HELLO", "3")
	}
	if w.ReadOnly {
		greeting = appendCommand(greeting, "READONLY")
	}
	if greeting == nil {
		return nil
	}
	_, err := c.stream.Write(appendCommand(greeting, "PING"))
	var replies []byte
	for buffer := make([]byte, 1024); err == nil && !bytes.HasSuffix(replies, []byte("+PONG\r\n")); {
		if bytes.HasPrefix(replies, []byte("-")) {
			return fmt.Errorf("the server said %.100q", replies)
		}
		var n int
		n, err = c.stream.Read(buffer)
		replies = append(replies, buffer[:n]...)
	}
	return err
}

// count reads replies that have arrived. It drains TLS, which may hold records that no poll would report.
func (c *connection) count(buffer []byte, yes byte) (lines, ones int, err error) {
	for more := true; more; more = c.encrypted {
		n, err := c.stream.Read(buffer)
		if errors.Is(err, unix.EAGAIN) {
			break
		}
		if err != nil {
			return 0, 0, err
		}
		replies := buffer[:n]
		if at := bytes.IndexByte(replies, '-'); at >= 0 {
			return 0, 0, fmt.Errorf("the server said %.100q", replies[at:])
		}
		lines += bytes.Count(replies, []byte("\n"))
		ones += bytes.Count(replies, []byte{yes})
	}
	return lines, ones, nil
}
