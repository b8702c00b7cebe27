package testserver_test

import (
	"database/sql"
	"net"
	"runtime"
	"syscall"
	"testing"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/testserver"
)

func connect(t *testing.T, url string) *redis.Client {
	options, err := redis.ParseURL(url)
	require.NoError(t, err)
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestRestartKeepsDirectoryAndAddress(t *testing.T) {
	server := testserver.Redis(t, "--appendonly", "yes", "--appendfsync", "always", "--requirepass", "p@ss word")
	url := server.URL
	require.NoError(t, connect(t, url).Set(t.Context(), "k", "v", 0).Err())

	server.Kill()
	require.ErrorContains(t, server.Wait(), "killed")
	_, err := net.Dial("tcp", server.Addr)
	require.Error(t, err)

	require.NoError(t, server.Restart())
	assert.Equal(t, "v", connect(t, url).Get(t.Context(), "k").Val())
	require.NoError(t, server.Signal(syscall.SIGTERM))
	require.NoError(t, server.Wait())
}

func TestWeirRestartsOnItsDirectoryAndAddress(t *testing.T) {
	dir := t.TempDir()
	server := testserver.Weir(t, "--dir", dir, "--requirepass", "secret")
	url := server.URL
	assert.Equal(t, dir, server.Dir)
	require.NoError(t, connect(t, url).BFAdd(t.Context(), "k", "a").Err())

	require.NoError(t, server.Restart())
	assert.True(t, connect(t, url).BFExists(t.Context(), "k", "a").Val())
}

func TestFailedStartReportsTheLog(t *testing.T) {
	server := testserver.Redis(t)
	server.Args = []string{"--no-such-option", "1"}
	require.ErrorContains(t, server.Restart(), "no-such-option")
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	requireWritable(t, "pgx", testserver.Postgres(t).URL)
}

func TestMariaDB(t *testing.T) {
	t.Parallel()
	requireWritable(t, "mysql", "root@tcp("+testserver.MariaDB(t).Addr+")/test")
}

func requireWritable(t *testing.T, driver, source string) {
	db, err := sql.Open(driver, source)
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), "CREATE TABLE ids (id int)")
	require.NoError(t, err)
}

// outcome records how a helper ended a test.
type outcome struct {
	testing.TB
	ended string
}

func (o *outcome) Errorf(string, ...any) {}
func (o *outcome) FailNow()              { o.ended = "failed"; runtime.Goexit() }
func (o *outcome) Skipf(string, ...any)  { o.ended = "skipped"; runtime.Goexit() }

func TestMissingProgram(t *testing.T) {
	for noSkip, want := range map[string]string{"": "skipped", "1": "failed"} {
		t.Setenv("WEIR_TEST_NO_SKIP", noSkip)
		test, done := &outcome{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			testserver.Program(test, "no-such-program")
		}()
		<-done
		assert.Equal(t, want, test.ended)
	}
}
