// Package nodetest runs a server inside the test's own process.
package nodetest

import (
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/server"
)

// Node is a loaded server, which stops when the test ends.
type Node struct {
	*server.Node
	// Stop stops it cleanly, sooner.
	Stop func()
}

// Config is for a server on a free port, with a file system in memory and salts that repeat from run to run.
func Config(t testing.TB) server.Config {
	var salts atomic.Uint64
	return server.Config{
		Dir:        "data",
		FS:         crashfs.New(),
		Bind:       []string{"127.0.0.1"},
		MaxMemory:  1 << 30,
		MaxClients: 10000,
		Salt:       func() uint64 { return murmur.Mix(salts.Add(1)) },
		Logger:     slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
	}
}

// Start runs a server with the usual Config.
func Start(t testing.TB) Node { return StartWith(t, Config(t)) }

// StartWith runs a server. After Stop, the same config starts one on the same data.
func StartWith(t testing.TB, config server.Config) Node {
	t.Helper()
	n, err := server.Start(t.Context(), config)
	require.NoError(t, err)
	stop := sync.OnceFunc(func() { require.NoError(t, n.Close()) })
	t.Cleanup(stop)
	require.NoError(t, n.Load())
	return Node{n, stop}
}

// SocketPath is short, as a socket's must be.
func SocketPath(t testing.TB) string {
	dir, err := os.MkdirTemp("", "weir") //nolint:usetesting // t.TempDir holds the test's name
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return filepath.Join(dir, "sock")
}
