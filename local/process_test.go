package local

import (
	"context"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
)

func startProcess(t *testing.T) (weir, *launch.Server) {
	needLinux(t)
	socket := nodetest.SocketPath(t)
	process := testserver.Weir(t, "--unixsocket", socket)
	w := connect(t, socket, "")
	w.do("BF.RESERVE", "k", 1e-6, 10000)
	return w, process
}

func awaitNoAbsent(t *testing.T, f *Filter) {
	require.Eventually(t, func() bool { return !saysAbsent(f, []byte("absent")) }, patience, time.Millisecond)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	found, err := f.Contains(ctx, []byte("absent"))
	require.Error(t, err)
	require.True(t, found)
}

func TestKilledServer(t *testing.T) {
	w, process := startProcess(t)
	require.NoFileExists(t, filepath.Join(process.Dir, "shared"), "a server that never shared leaves nothing to wait for")
	f := w.open("k")
	r := startReaders(t, f, true)
	r.add(w, f, 10, "BF.MADD", "k")
	process.Kill()
	awaitNoAbsent(t, f)
	require.True(t, contains(t, f, item(0)), `"maybe" needs no server`)
	require.NoError(t, process.Restart())
	r.add(w, f, 10, "BF.MADD", "k")
	awaitMemory(t, f)
}

func TestRestartedServerOutwaitsTheOldMemory(t *testing.T) {
	w, process := startProcess(t)
	f := w.open("k")
	r := startReaders(t, f, true)
	for range 4 {
		slow := attach(t, f)
		require.NoError(t, process.Restart())
		r.add(w, f, 10, "BF.MADD", "k")
		require.False(t, slow.absentStands(slow.begin()))
		awaitMemory(t, f)
	}
}

func TestPausedServer(t *testing.T) {
	w, process := startProcess(t)
	f := w.open("k")
	r := startReaders(t, f, true)
	r.add(w, f, 10, "BF.MADD", "k")
	require.NoError(t, process.Signal(syscall.SIGSTOP))
	awaitNoAbsent(t, f)
	require.True(t, contains(t, f, item(0)))
	require.NoError(t, process.Signal(syscall.SIGCONT))
	r.add(w, f, 10, "BF.MADD", "k")
	awaitMemory(t, f)
}
