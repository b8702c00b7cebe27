package transcript

import (
	"bufio"
	"errors"
	"io"
	"net"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"
)

// patience bounds each read and write, so that a silent server fails a test instead of hanging it.
const patience = 30 * time.Second

// Client is a raw connection that shows replies in the package's notation.
// A client library would hide what transcripts check: the exact type of each reply, and when the connection closes.
// A reply that does not match fails the test; a broken connection also ends it.
type Client struct {
	t       testing.TB
	conn    net.Conn
	replies *bufio.Reader
}

// Dial connects to host:port, or to the absolute path of a Unix socket, until the test ends.
// It sends nothing, so the connection speaks RESP2 until HELLO 3.
func Dial(t testing.TB, addr string) *Client {
	t.Helper()
	network := "tcp"
	if filepath.IsAbs(addr) {
		network = "unix"
	}
	conn, err := net.Dial(network, addr)
	require.NoError(t, err)
	c := &Client{t: t, conn: conn, replies: bufio.NewReader(conn)}
	t.Cleanup(c.Close)
	return c
}

// Close closes the connection.
func (c *Client) Close() { _ = c.conn.Close() }

// Do sends a command and returns the next reply or push.
func (c *Client) Do(args ...string) string {
	c.t.Helper()
	c.Send(args...)
	return c.Receive()
}

// Send sends a command without waiting for its reply.
func (c *Client) Send(args ...string) {
	c.t.Helper()
	request := redcon.AppendArray(nil, len(args))
	for _, arg := range args {
		request = redcon.AppendBulkString(request, arg)
	}
	c.SendRaw(string(request))
}

// SendRaw sends bytes as they are: inline commands, pipelines, or broken framing.
func (c *Client) SendRaw(bytes string) {
	c.t.Helper()
	require.NoError(c.t, c.conn.SetWriteDeadline(time.Now().Add(patience)))
	_, err := io.WriteString(c.conn, bytes)
	require.NoError(c.t, err)
}

// Receive returns the next reply or push.
func (c *Client) Receive() string {
	c.t.Helper()
	return c.receive("next reply").String()
}

// Expect sends a command, written as in a transcript, and checks the next reply or push.
func (c *Client) Expect(command, pattern string) {
	c.t.Helper()
	args, err := parseCommand(command)
	require.NoError(c.t, err)
	c.Send(args...)
	c.expect(command, pattern)
}

// ExpectReply checks the next reply or push.
func (c *Client) ExpectReply(pattern string) {
	c.t.Helper()
	c.expect("next reply", pattern)
}

// ExpectClosed checks that the server closes the connection with nothing more to say.
func (c *Client) ExpectClosed() {
	c.t.Helper()
	require.NoError(c.t, c.conn.SetReadDeadline(time.Now().Add(patience)))
	rest, err := io.ReadAll(c.replies)
	require.Empty(c.t, string(rest), "the server had more to say")
	if !errors.Is(err, syscall.ECONNRESET) {
		require.NoError(c.t, err)
	}
}

func (c *Client) expect(what, pattern string) {
	c.t.Helper()
	want, err := parsePattern(pattern)
	require.NoError(c.t, err, what)
	if got := c.receive(what); !want.matches(got) {
		c.t.Errorf("%.300s\n    want %.1000s\n    got  %.1000s", what, want, got)
	}
}

func (c *Client) receive(what string) value {
	c.t.Helper()
	require.NoError(c.t, c.conn.SetReadDeadline(time.Now().Add(patience)))
	reply, err := readReply(c.replies)
	require.NoError(c.t, err, what)
	return reply
}
