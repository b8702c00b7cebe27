package local

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func (w weir) dial() *receiver {
	conn, err := net.Dial("unix", w.socket)
	require.NoError(w.t, err)
	r := &receiver{Conn: conn}
	w.t.Cleanup(func() {
		r.closeFiles()
		_ = conn.Close()
	})
	return r
}

func TestAClientCannotWrite(t *testing.T) {
	w := start(t)
	for _, capacity := range []int{100, 5_000_000} {
		key := fmt.Sprint(capacity)
		w.do("BF.RESERVE", key, 0.01, capacity)
		conn := w.dial()
		_, err := fmt.Fprintf(conn, "LOCAL.OPEN %s\r\n", key)
		require.NoError(t, err)
		_, err = conn.Read(make([]byte, 1))
		require.NoError(t, err)
		require.Len(t, conn.files, 2)

		for _, file := range conn.files {
			_, err := unix.Mmap(file, 0, 64, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
			require.ErrorIs(t, err, unix.EPERM)
			_, err = unix.Pwrite(file, []byte{1}, 0)
			require.ErrorIs(t, err, unix.EPERM)
			require.ErrorIs(t, unix.Ftruncate(file, 0), unix.EPERM)
			require.ErrorIs(t, unix.Fallocate(file, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 64), unix.EPERM)
		}
		for _, m := range w.open(key).view.Load().mappings {
			require.ErrorIs(t, unix.Mprotect(m.Bytes, unix.PROT_READ|unix.PROT_WRITE), unix.EACCES)
			require.Panics(t, func() {
				defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
				m.Bytes[0] = 1
			})
		}
	}
}

func TestAClientThatDoesNotReadGetsOneSetOfDescriptors(t *testing.T) {
	w := start(t)
	conn := w.dial()
	for i := range 5 {
		_, err := fmt.Fprintf(conn, "LOCAL.OPEN k\r\nBF.ADD done %d\r\n", i)
		require.NoError(t, err)
		require.Eventually(t, func() bool { return w.do("BF.EXISTS", "done", i) == true }, patience, time.Millisecond)
	}
	_, err := fmt.Fprint(conn, "QUIT\r\n")
	require.NoError(t, err)
	replies, _ := io.ReadAll(conn)
	require.Len(t, conn.files, 1)
	require.Equal(t, 4, bytes.Count(replies, []byte("have not been read")))
}
