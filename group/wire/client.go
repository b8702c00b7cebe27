package wire

import (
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
	"sync"
	"time"
)

const (
	routeHeader = "Weir-Route"
	dialTimeout = 2 * time.Second
	// stallTimeout ends a request whose body has stopped moving, or whose reply does not come.
	stallTimeout  = 15 * time.Second
	maxReasonSize = 1 << 10
)

// ErrUnauthenticated means that the other side is not a member with the same secret.
var ErrUnauthenticated = errors.New("it has another WEIR_GROUP_SECRET, or that is not its --group-listen address")

var errStalled = errors.New("it has stopped answering")

// Refusal is an answer that asking again will not change.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Route goes with every request, and says who calls whom. It travels as JSON,
// so a build ignores the fields that it does not know.
type Route struct {
	// A Group or To of 0 means whoever answers.
	Group, From, To uint64
	// Address is where From listens.
	Address string
	// Expected means that From's group has a member at the address that is being called.
	Expected bool
	// Founding means that From is in no group, and asks for consent to found one.
	Founding bool
	// Version and Level describe From's build. The first release sends neither.
	Version string
	Level   uint32
}

// Dial opens a TCP connection.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Client makes requests of other members.
type Client struct{ transport *http.Transport }

// NewClient returns a client that opens a connection for each request. Requests
// are rare, and a kept connection could have died unseen in a partition.
func NewClient(credentials Credentials, dial Dial) Client {
	return Client{&http.Transport{
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, dialTimeout)
			defer cancel()
			socket, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return credentials.handshake(ctx, socket)
		},
		DisableKeepAlives:  true,
		DisableCompression: true,
		WriteBufferSize:    bufferSize,
	}}
}

// KeepingConnections returns a client for frequent requests. Each needs a short deadline, which also drops a dead connection.
func (c Client) KeepingConnections() Client {
	transport := c.transport.Clone()
	transport.DisableKeepAlives, transport.IdleConnTimeout = false, stallTimeout/2 // before the server closes it
	return Client{transport}
}

// Close closes the connections that were kept.
func (c Client) Close() { c.transport.CloseIdleConnections() }

func (c Credentials) handshake(ctx context.Context, socket net.Conn) (net.Conn, error) {
	conn := tls.Client(socket, c.tls)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		if errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError)) {
			return nil, ErrUnauthenticated
		}
		return nil, fmt.Errorf("no TLS handshake: %w", err)
	}
	return abruptConn{conn}, nil
}

// abruptConn closes without TLS's closing alert, which would wait for a peer that has stopped reading.
type abruptConn struct{ *tls.Conn }

func (c abruptConn) Close() error { return c.NetConn().Close() }

// Call sends a JSON request and reads the reply.
func (c Client) Call(ctx context.Context, address, path string, route Route, request, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return c.Upload(ctx, address, path, route, bytes.NewReader(body), reply)
}

// Upload is Call with a body of any length. It does not read the body after it has returned.
func (c Client) Upload(ctx context.Context, address, path string, route Route, body io.Reader, reply any) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer watchdog.Stop()
	lent := &lentBody{reader: progressReader{body, func() { watchdog.Reset(stallTimeout) }}}
	defer lent.Close()
	response, err := c.post(ctx, address, path, route, http.Header{}, lent)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(reply)
}

// post sends a request, and turns a failing status into an error.
func (c Client) post(ctx context.Context, address, path string, route Route, header http.Header, body io.Reader) (*http.Response, error) {
	encodedRoute, err := json.Marshal(route)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+address+path, body)
	if err != nil {
		return nil, err
	}
	request.Header = header
	request.Header.Set(routeHeader, string(encodedRoute))
	response, err := c.transport.RoundTrip(request)
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxReasonSize))
	reason := strings.TrimSpace(string(text))
	if response.StatusCode == http.StatusGone {
		return nil, Refusal(reason)
	}
	return nil, errors.New(reason)
}

// lentBody lets Upload take a body back. After an early reply, net/http may go
// on reading it in the background, while the caller frees what it reads from.
type lentBody struct {
	mu     sync.Mutex
	reader io.Reader // nil once closed
}

func (b *lentBody) Read(into []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reader == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	return b.reader.Read(into)
}

func (b *lentBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reader = nil
	return nil
}

// progressReader calls onRead before each read, to put off a timeout.
type progressReader struct {
	io.Reader
	onRead func()
}

func (r progressReader) Read(into []byte) (int, error) {
	r.onRead()
	return r.Reader.Read(into)
}
