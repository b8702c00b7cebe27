package wire

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	routeHeader = "Weir-Route"
	dialTime    = 2 * time.Second
	// stallTime ends a request that has stopped moving.
	stallTime = 15 * time.Second
)

// ErrStranger means that the other side is not a member with the same secret.
var ErrStranger = errors.New("it has another WEIR_GROUP_SECRET, or that is not its --group-listen address")

// Refusal is an answer that asking again will not change.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Route goes with every request. A Group or To of 0 means whoever answers.
type Route struct {
	Group, From, To uint64
	// Address is where From listens.
	Address string
	// Expected means that From's group has a member at the address that is being called.
	Expected bool
}

// Dial opens a TCP connection.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Client makes requests of other members, each on a connection of its own.
type Client struct {
	Credentials
	Dial Dial
}

// Call sends a JSON request and reads the reply.
func (c Client) Call(ctx context.Context, address, path string, route Route, request, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return c.Upload(ctx, address, path, route, bytes.NewReader(body), reply)
}

// Upload is Call with a body of any length.
func (c Client) Upload(ctx context.Context, address, path string, route Route, body io.Reader, reply any) error {
	conn, err := c.connect(ctx, address)
	if err != nil {
		return err
	}
	defer conn.NetConn().Close()
	defer context.AfterFunc(ctx, func() { _ = conn.NetConn().Close() })()
	request, err := newRequest(address, path, route, &moving{body, conn.SetDeadline})
	if err != nil {
		return err
	}
	response, err := exchange(conn, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(reply)
}

func (c Client) connect(ctx context.Context, address string) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	socket, err := c.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(socket, c.tls)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		if errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError)) {
			return nil, ErrStranger
		}
		return nil, fmt.Errorf("no TLS handshake: %w", err)
	}
	return conn, nil
}

func newRequest(address, path string, route Route, body io.Reader) (*http.Request, error) {
	header, err := json.Marshal(route)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(http.MethodPost, "https://"+address+path, body)
	if err == nil {
		request.Header.Set(routeHeader, string(header))
	}
	return request, err
}

func exchange(conn *tls.Conn, request *http.Request) (*http.Response, error) {
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))
	reason := strings.TrimSpace(string(text))
	if response.StatusCode == http.StatusGone {
		return nil, Refusal(reason)
	}
	return nil, errors.New(reason)
}

// moving puts off a deadline for as long as it is read.
type moving struct {
	io.Reader
	setDeadline func(time.Time) error
}

func (m *moving) Read(into []byte) (int, error) {
	_ = m.setDeadline(time.Now().Add(stallTime)) // a closed connection shows when it is used
	return m.Reader.Read(into)
}
