package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
)

// rebuildServer is a real server, whose key "orders" the real command rebuilds.
type rebuildServer struct {
	*launch.Server
	t      *testing.T
	client *redis.Client
}

func rebuildClient(t *testing.T, url string) *redis.Client {
	options, err := redis.ParseURL(url)
	require.NoError(t, err)
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func newRebuildServer(t *testing.T, args ...string) rebuildServer {
	server := testserver.Weir(t, args...)
	return rebuildServer{server, t, rebuildClient(t, server.URL)}
}

func (s rebuildServer) command(args ...string) *exec.Cmd {
	args = append([]string{"rebuild", "orders", "--url", s.URL, "--settle", "0s"}, args...)
	return exec.CommandContext(s.t.Context(), testserver.WeirBinary(s.t), args...)
}

func (s rebuildServer) succeeds(args ...string) string {
	s.t.Helper()
	output, err := s.command(args...).CombinedOutput()
	require.NoError(s.t, err, "%s", output)
	return string(output)
}

func (s rebuildServer) fails(args ...string) string {
	s.t.Helper()
	output, err := s.command(args...).CombinedOutput()
	require.EqualError(s.t, err, "exit status 1", "%s", output)
	return string(output)
}

func (s rebuildServer) lookUp(items ...any) []bool {
	found, err := s.client.BFMExists(s.t.Context(), "orders", items...).Result()
	require.NoError(s.t, err)
	return found
}

func (s rebuildServer) status(field string) any {
	reply := redis.NewMapStringInterfaceCmd(s.t.Context(), "BF.REBUILD", "orders", "STATUS")
	_ = s.client.Process(s.t.Context(), reply)
	return reply.Val()[field]
}

func (s rebuildServer) await(field string, value any) {
	s.t.Helper()
	require.Eventually(s.t, func() bool { return s.status(field) == value }, time.Minute, 2*time.Millisecond, field)
}

func rebuildFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestRebuildFromFilesAndCommands(t *testing.T) {
	t.Parallel()
	s := newRebuildServer(t, "--requirepass", "secret")
	assert.Contains(t, s.fails("--from", "no-such-file"), "the key is left unbuilt")
	assert.Equal(t, []bool{true}, s.lookUp("never"))

	table := rebuildFile(t, "name,ID\nAda,1\nBob,2\nCy,3\nDi,\n")
	assert.Regexp(t, `^rebuilt "orders": 3 items, [\d.]+ KiB, error rate 1e-06, in \S+\nnull or empty values skipped: 1\n$`,
		s.succeeds("--from", table, "--column", "id", "--error", "0.000001"))
	assert.Equal(t, []bool{true, true, false}, s.lookUp(1, 3, "never"))

	require.NoError(t, s.client.BFAdd(t.Context(), "orders", "recent").Err())
	assert.Regexp(t, "--exec .* --source-is-current", s.fails("--from", table, "--column", "id"))
	assert.Contains(t, s.fails("--exec", "seq 50000; exit 3"), "exit status 3")
	assert.Regexp(t, "has 1 items, and the old filter 4\npass --force", s.fails("--exec", "echo 1"))
	assert.Contains(t, s.fails("--exec", "echo 1", "--cuckoo"), "holds a Bloom filter")
	assert.Equal(t, []bool{true, true, false}, s.lookUp(3, "recent", 4))

	s.succeeds("--from", table, "--column", "id", "--source-is-current", "--capacity", "9999")
	assert.Equal(t, []bool{true, false}, s.lookUp(3, "recent"))
	assert.EqualValues(t, 9999, s.client.BFInfo(t.Context(), "orders").Val().Capacity)

	assert.Contains(t, s.succeeds("--exec", "seq 100000"), "100,000 items")
	require.NoError(t, s.Restart())
	assert.Equal(t, []bool{true, true, false}, s.lookUp(1, 100000, 100001))
	assert.Contains(t, s.succeeds("--exec", "true", "--force"), "0 items")
}

func TestRebuildMasksItsPassword(t *testing.T) {
	t.Parallel()
	s := newRebuildServer(t, "--requirepass", "hunter2")
	assert.Contains(t, s.fails("--exec", "echo wrong password hunter2 >&2; false"), `"wrong password ***"`)
}

func TestRebuildFindsACuckooKeyInItsDatabase(t *testing.T) {
	t.Parallel()
	s := newRebuildServer(t)
	s.URL += "/3"
	s.succeeds("--exec", "echo a", "--cuckoo")
	s.succeeds("--exec", "echo b")
	found, err := rebuildClient(t, s.URL).CFMExists(t.Context(), "orders", "a", "b").Result()
	require.NoError(t, err)
	assert.Equal(t, []bool{false, true}, found)
}

func TestRebuildDoesNotCallADeletedKeyUnbuilt(t *testing.T) {
	t.Parallel()
	s := newRebuildServer(t)
	cmd, output := s.command("--from", "-"), new(bytes.Buffer)
	cmd.Stderr = output
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	s.await("state", "receiving")
	require.NoError(t, s.client.Del(t.Context(), "orders").Err())
	require.NoError(t, input.Close())
	require.EqualError(t, cmd.Wait(), "exit status 1")
	assert.Contains(t, output.String(), "the key was deleted")
	assert.NotContains(t, output.String(), "unbuilt")
}

func TestRebuildEndsPartWay(t *testing.T) {
	t.Parallel()
	for message, disturb := range map[string]func(rebuildServer, *exec.Cmd, io.Closer) error{
		"interrupt": func(_ rebuildServer, cmd *exec.Cmd, _ io.Closer) error { return cmd.Process.Signal(os.Interrupt) },
		"the key was deleted": func(s rebuildServer, _ *exec.Cmd, input io.Closer) error {
			require.NoError(s.t, s.client.Rename(s.t.Context(), "orders", "other").Err())
			require.NoError(s.t, s.client.Rename(s.t.Context(), "other", "orders").Err())
			return input.Close()
		},
		"lost the connection": func(s rebuildServer, _ *exec.Cmd, input io.Closer) error {
			require.NoError(s.t, s.Restart())
			return input.Close()
		},
	} {
		t.Run(message, func(t *testing.T) {
			s := newRebuildServer(t)
			s.succeeds("--exec", "echo old")
			cmd, output := s.command("--from", "-"), new(bytes.Buffer)
			cmd.Stderr = output
			input, err := cmd.StdinPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			_, err = io.WriteString(input, strings.Repeat("new\n", 1<<20))
			require.NoError(t, err)

			require.NoError(t, disturb(s, cmd, input))
			require.EqualError(t, cmd.Wait(), "exit status 1")
			assert.Contains(t, output.String(), message)
			assert.Equal(t, "idle", s.status("state"))
			assert.Equal(t, []bool{true, false}, s.lookUp("old", "new"))
		})
	}
}

func TestRebuildFromAConfigFile(t *testing.T) {
	ids := filepath.Join(t.TempDir(), "ids")
	t.Setenv("ORDER_IDS", ids)
	s := newRebuildServer(t, "--config", rebuildFile(t, `
		[[filter]]
		key = "orders"
		error = 0.000001
		exec = 'cat "${ORDER_IDS}"'
		settle = "0s"
		every = "24h"`))
	assert.Equal(t, []bool{true}, s.lookUp("never"), "unbuilt from the first request on")

	require.NoError(t, os.WriteFile(ids, []byte("a\n"), 0o600))
	require.NoError(t, s.Restart())
	s.await("filter", "ready")
	s.await("state", "idle")
	assert.Equal(t, []bool{true, false}, s.lookUp("a", "never"))

	require.NoError(t, os.WriteFile(ids, []byte("b\nc\n"), 0o600))
	require.NoError(t, s.client.Do(t.Context(), "BF.REBUILD", "orders", "RUN").Err())
	s.await("last-items", int64(2))
	assert.Equal(t, []bool{false, true}, s.lookUp("a", "b"))
}

func TestRebuildNeedsTheFullPassword(t *testing.T) {
	config := nodetest.Config(t)
	config.Password, config.ReadPassword = "full", "read"
	c := transcript.Dial(t, nodetest.StartWith(t, config).Addr())
	c.Expect("BF.REBUILD k STATUS", `-"NOAUTH"...`)
	c.Expect("AUTH read", `+"OK"`)
	assert.Contains(t, c.Do("BF.REBUILD", "k", "STATUS"), "idle")
	for _, action := range []string{"BEGIN j", "ADD j 0 a", "COMMIT j 0", "ABORT j", "KEEPALIVE j", "RUN"} {
		c.Expect(fmt.Sprint("CF.REBUILD k ", action), `-"NOPERM"...`)
	}
}

func TestRebuildRefusesTheWrongColumnAndCountsMissedItems(t *testing.T) {
	s := newRebuildServer(t)
	path := filepath.Join(t.TempDir(), "orders.csv")
	require.NoError(t, os.WriteFile(path, []byte("id,name\n1,ann\n2,bob\n"), 0o600))
	s.succeeds("--from", path, "--column", "id", "--error", "0.000001")
	assert.Contains(t, s.fails("--from", path, "--column", "name"), "pass --force if these are the right keys")
	assert.Contains(t, fmt.Sprint(s.client.Do(t.Context(), "BF.REBUILD", "orders", "STATUS").Val()), "the wrong query or column")

	require.NoError(t, os.WriteFile(path, []byte("id,name\n1,ann\n2,bob\n3,cy\n"), 0o600))
	assert.Contains(t, s.succeeds("--from", path, "--column", "id"), "items that the old filter lacked: 1\n")
	assert.Contains(t, fmt.Sprint(s.client.Do(t.Context(), "WEIR.STATUS", 0, "FLAGGED").Val()), "missed-items")
	s.succeeds("--from", path, "--column", "name", "--force")
}
