// Package testserver gives a test real servers on free loopback ports.
//
// Each is ready when it is returned, and is killed and removed when the test
// ends; a failed test prints the end of its log. A test that needs a program
// that is not installed is skipped, or fails if WEIR_TEST_NO_SKIP=1.
package testserver

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
)

// Redis starts redis-server with extra arguments.
func Redis(t testing.TB, args ...string) *launch.Server {
	t.Helper()
	return start(t, launch.Redis, launch.Options{Args: args})
}

// Postgres starts PostgreSQL with extra arguments.
func Postgres(t testing.TB, args ...string) *launch.Server {
	t.Helper()
	return start(t, launch.Postgres, launch.Options{Args: args})
}

// MariaDB starts MariaDB with extra arguments.
func MariaDB(t testing.TB, args ...string) *launch.Server {
	t.Helper()
	return start(t, launch.MariaDB, launch.Options{Args: args})
}

// MySQL starts MySQL with extra arguments.
func MySQL(t testing.TB, args ...string) *launch.Server {
	t.Helper()
	return start(t, launch.MySQL, launch.Options{Args: args})
}

// EachMySQL runs a test on MariaDB and, with WEIR_STRESS=1, on MySQL too. The test is given the function that starts one.
func EachMySQL(t *testing.T, test func(t *testing.T, start Starter)) {
	starters := map[string]Starter{"MariaDB": MariaDB}
	if os.Getenv("WEIR_STRESS") == "1" {
		starters["MySQL"] = MySQL
	}
	for name, start := range starters {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start)
		})
	}
}

// A Starter starts a server with extra arguments.
type Starter func(t testing.TB, args ...string) *launch.Server

// Weir starts "weir serve" with extra arguments.
func Weir(t testing.TB, args ...string) *launch.Server {
	t.Helper()
	return WeirFrom(t, WeirBinary(t), args...)
}

// WeirFrom is Weir for another build, such as [ReleasedBinary].
func WeirFrom(t testing.TB, program string, args ...string) *launch.Server {
	t.Helper()
	return start(t, launch.Weir, launch.Options{Program: program, Args: args})
}

// Program returns the path of an installed program.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := launch.Find(name)
	requireInstalled(t, err)
	return path
}

func start(t testing.TB, launcher func(launch.Options) (*launch.Server, error), options launch.Options) *launch.Server {
	t.Helper()
	server, err := launcher(options)
	requireInstalled(t, err)
	t.Cleanup(func() {
		server.Kill()
		log := server.Log()
		assert.NotContains(t, log, "WARNING: DATA RACE")
		if t.Failed() {
			const shown = 8 << 10
			t.Logf("log of the server at %s:\n%s", server.Addr, log[max(0, len(log)-shown):])
		}
		assert.NoError(t, server.Close())
	})
	return server
}

func requireInstalled(t testing.TB, err error) {
	t.Helper()
	var missing *exec.Error
	if errors.As(err, &missing) && errors.Is(err, exec.ErrNotFound) && maySkip() {
		t.Skipf("skipped: this test needs %s, which is not installed", missing.Name)
	}
	require.NoError(t, err)
}

func maySkip() bool { return os.Getenv("WEIR_TEST_NO_SKIP") != "1" }
