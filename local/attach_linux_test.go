package local

import (
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"
	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/sharing"
	"github.com/weir/weir/internal/testing/nodetest"
)

// strangeServer says "maybe" over the socket. It shares a key of the given form that is
// current for ever, and its clock is ahead by skew.
func strangeServer(t *testing.T, form string, skew time.Duration) (address string) {
	file, err := sharing.NewFile(sharing.HeadersSize)
	require.NoError(t, err)
	mapping, err := sharing.Map(file, sharing.HeadersSize, unix.PROT_READ|unix.PROT_WRITE)
	require.NoError(t, err)
	header := &sharing.Headers(mapping.Bytes)[0]
	header.Generation.Store(1)
	header.CurrentUntil.Store(int64(clock.Forever))
	header.ServedUntil.Store(int64(clock.Forever))
	listener, err := net.Listen("unix", nodetest.SocketPath(t))
	require.NoError(t, err)
	t.Cleanup(func() {
		mapping.Unmap()
		assert.NoError(t, listener.Close())
		assert.NoError(t, unix.Close(file))
	})
	handle := func(conn redcon.Conn, cmd redcon.Command) {
		switch string(cmd.Args[0]) {
		case "ping":
			conn.WriteString("PONG")
		case "BF.MEXISTS":
			conn.WriteRaw([]byte("*1\r\n:1\r\n"))
		case "LOCAL.OPEN":
			d := (&sharing.Description{Asked: clock.Now().Add(skew), Generation: 1, Form: form}).Encode()
			_ = sharing.Send(conn.NetConn().(*net.UnixConn), '$', []int{file}) // the client may have gone
			conn.WriteRaw(fmt.Appendf(nil, "%d\r\n%s\r\n", len(d), d))
		default:
			conn.WriteError("ERR unknown command")
		}
	}
	go redcon.Serve(listener, handle, nil, nil) //nolint:errcheck // It ends with the listener.
	return "unix://" + listener.Addr().String()
}

func TestMemoryThatCannotBeUnderstoodIsNotUsed(t *testing.T) {
	for _, c := range []struct {
		form string
		skew time.Duration
		why  error
	}{
		{sharing.Missing, 0, nil},
		{sharing.Missing, time.Hour, errOtherClock},
		{sharing.Missing, -time.Minute, errOtherClock},
		{"a later kind", 0, errOpaque},
	} {
		f := open(t, strangeServer(t, c.form, c.skew), "k")
		require.Eventually(t, func() bool { return errors.Is(f.Shared(), c.why) }, patience, time.Millisecond, c)
		require.Equal(t, c.why != nil, contains(t, f, item(0)), "only the socket says maybe")
	}
}
