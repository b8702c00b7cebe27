// Package examples_test runs the recipes against real servers: Java's only with -tags jedis.
//
// Each directory has a service that takes the addresses of weir, a cache and a
// Redis that plays the database. It runs each line's requests ("get:id",
// "create:id") at once, and prints their answers on a line. Its queries and
// commits are counted, and stall until the lists "gate" and "commit-gate" exist.
package examples_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
)

const readers = 20

// service is a running example, with a connection to each of its servers.
type service struct {
	t                     *testing.T
	requests              io.Writer
	answers               *bufio.Scanner
	weir, cache, database *transcript.Client
	killWeir, killCache   func()
}

func startService(t *testing.T, command []string) *service {
	weir, cache, database := testserver.Weir(t), testserver.Redis(t), testserver.Redis(t)
	cmd := exec.CommandContext(t.Context(), command[0], append(command[1:], weir.Addr, cache.Addr, database.Addr)...)
	cmd.Stderr = t.Output()
	requests, err := cmd.StdinPipe()
	require.NoError(t, err)
	answers, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return &service{
		t: t, requests: requests, answers: bufio.NewScanner(answers), killWeir: weir.Kill, killCache: cache.Kill,
		weir: transcript.Dial(t, weir.Addr), cache: transcript.Dial(t, cache.Addr), database: transcript.Dial(t, database.Addr),
	}
}

func times(n int, word string) string { return strings.TrimSpace(strings.Repeat(word+" ", n)) }

func (s *service) send(requests string) {
	_, err := fmt.Fprintln(s.requests, requests)
	require.NoError(s.t, err)
}

// expect checks the answers, and the queries since the last call.
func (s *service) expect(answers string, queries int) {
	s.t.Helper()
	require.True(s.t, s.answers.Scan(), "the service ended")
	assert.Equal(s.t, answers, s.answers.Text())
	s.database.Expect("INCRBY queries 0", fmt.Sprint(":", queries))
	s.database.Do("DEL", "queries")
}

func (s *service) ask(requests, answers string, queries int) {
	s.t.Helper()
	s.send(requests)
	s.expect(answers, queries)
}

// await repeats a command until its reply matches a regular expression.
func (s *service) await(c *transcript.Client, pattern string, command ...string) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		assert.Regexp(t, pattern, c.Do(command...))
	}, 30*time.Second, 5*time.Millisecond)
}

// stalled sends requests, and lets nothing past a gate until meanwhile returns.
func (s *service) stalled(gate, requests string, meanwhile func()) {
	s.database.Do("DEL", gate)
	s.send(requests)
	meanwhile()
	s.database.Do("RPUSH", gate, "open")
}

func testRecipe(t *testing.T, command ...string) {
	s := startService(t, command)
	s.database.Expect(`HSET rows hot value bad broken empty-cache value no-weir value`, ":4")
	s.database.Do("RPUSH", "gate", "open")
	s.weir.Expect("BF.MADD products hot bad empty-cache no-weir deleted", "[ :1 :1 :1 :1 :1 ]")
	s.weir.Expect("GUARD.TRUST products", `+"OK"`)
	s.weir.Expect("GUARD.CONFIG products LEASE 60000 MAX-LOADS 1", `+"OK"`)

	t.Log("concurrent readers share one query")
	s.stalled("gate", times(readers, "get:hot"), func() {
		s.await(s.weir, `"wait" :(19|[2-9]\d|\d{3,}) `, "GUARD.INFO", "products")
	})
	s.expect(times(readers, "value"), 1)
	s.cache.Expect("TTL products:hot", ":240..330")

	t.Log("absent ids cost none, and one that passes the filter costs one")
	s.ask("get:x get:y get:z", "missing missing missing", 0)
	s.ask(times(readers, "get:deleted"), times(readers, "missing"), 1)

	t.Log("an audit costs one")
	s.weir.Expect("GUARD.CONFIG products AUDIT 1", `+"OK"`)
	s.ask(times(readers, "get:audited"), times(readers, "missing"), 1)
	s.weir.Expect("GUARD.CONFIG products AUDIT 1000", `+"OK"`)

	t.Log("a failed query is not a missing row, and leaves no lease")
	s.ask("get:bad get:bad", "error error", 2)

	t.Log("a reader that is told busy tries again")
	s.cache.Do("FLUSHALL")
	s.weir.Expect("GUARD.CHECK products other bad", `[ +"load" ]`)
	s.send("get:hot")
	s.await(s.weir, `"busy" :[1-9]`, "GUARD.INFO", "products")
	s.weir.Expect("GUARD.DONE products other FAILED bad", ":1")
	s.expect("value", 1)

	t.Log("a mark left just before a commit does not outlast the create")
	s.stalled("commit-gate", "create:fresh", func() {
		s.await(s.database, `"1"`, "GET", "commits")
		s.weir.Expect("GUARD.CHECK products other fresh", `[ +"load" ]`)
		s.weir.Expect("GUARD.DONE products other MISSING fresh", ":1")
	})
	s.expect("created", 0)
	s.ask("get:fresh", "new", 1)

	t.Log("without the cache, and then weir, reads reach the database and creates do not")
	s.killCache()
	s.ask("get:empty-cache get:x", "value missing", 1)
	s.killWeir()
	s.ask("get:no-weir get:x create:late", "value missing error", 2)
	s.database.Expect("HEXISTS rows late", ":0")
}

// run runs a checker or a compiler, which must succeed.
func run(t *testing.T, program string, args ...string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func lacking(t *testing.T, what string) {
	t.Helper()
	require.NotEqual(t, "1", os.Getenv("WEIR_TEST_NO_SKIP"), "this test needs %s", what)
	t.Skipf("skipped: this test needs %s", what)
}

// readSources makes go test run again when a recipe changes.
func readSources(t *testing.T, dir string) {
	_, err := os.ReadDir(dir)
	require.NoError(t, err)
}

func pythonWithRedis(t *testing.T) string {
	for _, python := range []string{"/usr/bin/python3", "python3"} { // Debian's packages are for the first
		if exec.CommandContext(t.Context(), python, "-c", "import redis").Run() == nil {
			return python
		}
	}
	lacking(t, "redis-py, which .ci/install-clients installs")
	return ""
}

func nodeWithRedis(t *testing.T) string {
	node := testserver.Program(t, "node")
	if _, err := os.Stat("node/node_modules"); err != nil {
		lacking(t, "node-redis, which .ci/install-clients installs")
	}
	return node
}

func TestPython(t *testing.T) {
	t.Parallel()
	readSources(t, "python")
	testRecipe(t, pythonWithRedis(t), "-B", "python/service.py")
}

func TestPythonTypes(t *testing.T) {
	t.Parallel()
	readSources(t, "python")
	const python = "/usr/bin/python3"
	if exec.CommandContext(t.Context(), python, "-c", "import mypy; __import__('redis-stubs')").Run() != nil {
		lacking(t, "Debian's mypy and python3-typeshed, which .ci/install-clients installs")
	}
	run(t, python, "-m", "mypy", "--strict", "--cache-dir", os.DevNull, "python")
}

func TestNode(t *testing.T) {
	t.Parallel()
	readSources(t, "node")
	node := nodeWithRedis(t)
	run(t, "node/node_modules/.bin/tsc", "--project", "node")
	testRecipe(t, node, "node/service.js")
}
