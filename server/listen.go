package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
)

func (c Config) bindList() string { return strings.Join(c.Bind, " ") }

func (c Config) authenticates() bool {
	return c.Password != "" || c.TLS != nil && c.TLS.ClientAuth == tls.RequireAndVerifyClientCert
}

// resolve finds the addresses to bind, and refuses to expose an open server.
func (c Config) resolve() (addresses []*net.TCPAddr, _ error) {
	for _, host := range c.Bind {
		address, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(host, "0"))
		if err != nil {
			return nil, fmt.Errorf("--bind %q: %w", host, err)
		}
		if !address.IP.IsLoopback() && !c.authenticates() && !c.Unprotected {
			return nil, fmt.Errorf("refusing to listen on %q without a password: "+
				"give --requirepass, require client certificates, or give --protected-mode no if the network is trusted", host)
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

func (n *Node) listen(addresses []*net.TCPAddr) error {
	if n.config.Group != nil {
		if err := n.listenToGroup(); err != nil {
			return err
		}
	}
	for _, address := range addresses {
		address.Port = n.config.Port
		network := "tcp6"
		if address.IP.To4() != nil {
			network = "tcp4"
		}
		listener, err := net.ListenTCP(network, address)
		if err != nil {
			return err
		}
		n.listeners, n.config.Port = append(n.listeners, listener), listener.Addr().(*net.TCPAddr).Port
	}
	if n.config.UnixSocket == "" {
		return nil
	}
	removeIfStale(n.config.UnixSocket)
	listener, err := net.Listen("unix", n.config.UnixSocket)
	if err != nil {
		return err
	}
	n.listeners = append(n.listeners, listener)
	return os.Chmod(n.config.UnixSocket, 0o600)
}

// closeListeners is for those that were never served. A second close does no harm.
func (n *Node) closeListeners() {
	for _, listener := range append(n.listeners, n.groupListener) {
		if listener != nil {
			_ = listener.Close()
		}
	}
}

func (n *Node) serve() {
	slots := make(chan struct{}, n.connections.clients+refusedConnections)
	for _, listener := range n.listeners {
		secure := n.config.TLS
		if listener.Addr().Network() == "unix" {
			secure = nil
		}
		n.Server.Serve(newQueueingListener(listener, slots), secure)
		n.config.Logger.Info("listening", "address", listener.Addr().String(), "tls", secure != nil)
	}
}

// removeIfStale removes the socket of a server that was killed, and nothing else.
func removeIfStale(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	if conn, err := net.Dial("unix", path); err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path) // if this fails, so will listening
	}
}
