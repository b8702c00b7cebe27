package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
)

func TestServeStopsCleanly(t *testing.T) {
	for name, stop := range map[string]func(*testing.T, *launch.Server){
		"SIGINT":  func(t *testing.T, s *launch.Server) { require.NoError(t, s.Signal(syscall.SIGINT)) },
		"SIGTERM": func(t *testing.T, s *launch.Server) { require.NoError(t, s.Signal(syscall.SIGTERM)) },
		"SHUTDOWN from two clients": func(t *testing.T, s *launch.Server) {
			first, second := transcript.Dial(t, s.Addr), transcript.Dial(t, s.Addr)
			second.Expect("GUARD.CHECK k holder item", `[ +"load" ]`)
			second.SendRaw("PING\r\nGUARD.WAIT k 60000 item\r\nSHUTDOWN\r\n")
			second.ExpectReply(`+"PONG"`)
			first.Send("SHUTDOWN")
			first.ExpectClosed()
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := testserver.Weir(t)
			transcript.Dial(t, server.Addr).Expect("BF.ADD k x", ":1")
			stop(t, server)
			require.NoError(t, server.Wait())
			require.NoError(t, server.Restart())
			require.Regexp(t, `msg=loaded .* filters=1 items=1`, server.Log())
		})
	}
}

func TestServeRefusesToStart(t *testing.T) {
	held := testserver.Weir(t).Dir
	for reason, setting := range map[string]string{
		"without a password":       "WEIR_BIND=0.0.0.0",
		"another weir":             "WEIR_DIR=" + held,
		"is not a size":            "WEIR_MAXMEMORY=lots",
		"want always or everysec":  "WEIR_APPENDFSYNC=no",
		"--maxclients must be at ": "WEIR_MAXCLIENTS=0",
	} {
		cmd := exec.CommandContext(t.Context(), testserver.WeirBinary(t), "serve", "--port", "0")
		cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), setting)
		output, err := cmd.CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(output), reason)
	}
}

func TestUnixSocketIsPrivateAndOutlivesAKill(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	server := testserver.Weir(t, "--unixsocket", path)
	transcript.Dial(t, path).Expect("BF.ADD k x", ":1")
	server.Kill()
	require.NoError(t, server.Restart())
	transcript.Dial(t, path).Expect("BF.EXISTS k x", ":1")
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode().Perm())
}
