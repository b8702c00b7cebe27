package outbox

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func pair(t *testing.T) (*Conn, net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	peer, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	socket, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _, _ = listener.Close(), peer.Close(), socket.Close() })
	conn, err := New(socket.(Socket), new(atomic.Int64))
	require.NoError(t, err)
	return conn, peer
}

func TestWritesNeverWaitAndKeepTheirOrder(t *testing.T) {
	conn, peer := pair(t)
	want := make([]byte, 32<<20)
	source := rand.NewChaCha8([32]byte{})
	_, _ = source.Read(want)
	for rest := want; len(rest) > 0; {
		n, err := conn.Write(rest[:min(len(rest), 1+int(source.Uint64()%40_000))])
		require.NoError(t, err)
		rest = rest[n:]
	}
	require.Positive(t, conn.Pending())
	got := make([]byte, len(want))
	_, err := io.ReadFull(peer, got)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))
	require.NoError(t, conn.Await(0, time.Minute))
}

func TestAPeerThatNeverReads(t *testing.T) {
	conn, _ := pair(t)
	_, err := conn.Write(make([]byte, 32<<20))
	require.NoError(t, err)
	require.ErrorIs(t, conn.Await(1<<20, 10*time.Millisecond), ErrStalled)
	require.Positive(t, conn.total.Load())
	require.NoError(t, conn.Close())
	require.NoError(t, conn.Await(0, time.Minute))
	require.Zero(t, conn.total.Load())
	_, err = conn.Write([]byte("more"))
	require.ErrorIs(t, err, net.ErrClosed)
}

func TestWritesWithinReceiveQueueTooAndItsEndGivesUpTheDescriptor(t *testing.T) {
	conn, peer := pair(t)
	want := bytes.Repeat([]byte("0123456"), 4<<20)
	_, err := peer.Write([]byte("?"))
	require.NoError(t, err)
	require.ErrorIs(t, conn.Receive(func(io.Reader) error {
		_, err := conn.Write(want)
		require.NoError(t, err)
		return io.EOF
	}), io.EOF)
	require.Positive(t, conn.Pending())
	got := make([]byte, len(want))
	_, err = io.ReadFull(peer, got)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))
	require.NoError(t, conn.Await(0, time.Minute))

	require.NoError(t, conn.Close())
	_, err = conn.Write([]byte("more"))
	require.ErrorIs(t, err, net.ErrClosed)
	require.ErrorIs(t, conn.Receive(nil), net.ErrClosed)
}

func TestAHangUpShowsBehindUnreadInput(t *testing.T) {
	c, peer := pair(t)
	_, err := peer.Write([]byte("unread"))
	require.NoError(t, err)
	c.AwaitInput()
	require.False(t, c.HungUp())
	require.NoError(t, peer.Close())
	require.Eventually(t, c.HungUp, time.Minute, time.Millisecond)
}
