package outbox

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func pair(t *testing.T, limit int) (*Conn, net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	peer, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	socket, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _, _ = listener.Close(), peer.Close(), socket.Close() })
	conn, err := New(socket.(Socket), limit)
	require.NoError(t, err)
	return conn, peer
}

func TestWritesNeverWaitAndKeepTheirOrder(t *testing.T) {
	conn, peer := pair(t, 64<<20)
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
	conn.Drain()
	require.Zero(t, conn.Pending())
}

func TestAPeerThatNeverReadsIsCutOff(t *testing.T) {
	conn, _ := pair(t, 1<<20)
	var err error
	for err == nil {
		_, err = conn.Write(make([]byte, 64<<10))
	}
	require.ErrorIs(t, err, ErrFull)
	conn.Drain()
	_, err = conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, net.ErrClosed)
}
