package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/followtest"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
)

func TestHangupReloadsTheFileUnlessItIsBad(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "weir.toml")
	declare := func(key string) string {
		return fmt.Sprintf("[[filter]]\nkey = %q\nexec = 'echo 1'\nsettle = '0s'\n", key)
	}
	require.NoError(t, os.WriteFile(path, []byte(declare("first")), 0o600))
	server := testserver.Weir(t, "--config", path)
	reload := func(text, logged string) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		require.NoError(t, server.Signal(syscall.SIGHUP))
		require.Eventually(t, func() bool { return strings.Contains(server.Log(), logged) }, time.Minute, 5*time.Millisecond)
	}
	c := transcript.Dial(t, server.Addr)

	reload(declare("second")+"evry = '1h'", "stays as it was")
	c.Expect("DEL first", ":1")
	c.Expect("EXISTS first second first", ":2") // only a declared key comes back

	reload("[[filter]]\nfollow = 'mysql://weir:hunter2@db/shop'", "give one source")
	assert.NotContains(t, server.Log(), "hunter2")

	reload(declare("second"), "reloaded the configuration")
	followtest.AwaitAbsent(t, c, "second")
	c.Expect("BF.EXISTS second 1", ":1")
	c.Expect("DEL first", ":1")
	c.Expect("EXISTS first", ":0")
}

func TestCheckAndStatusSayWhatAFollowedTableLacks(t *testing.T) {
	t.Parallel()
	d := followtest.Postgres(t)
	d.Run("REVOKE SELECT ON orders FROM weir")
	flags := []string{"--from", d.URL, "--follow", "orders.id", "--follow", "users.name"}
	const fix = "GRANT SELECT"

	output, err := operate(t, append([]string{"check"}, flags...)...)
	require.ErrorContains(t, err, "1 of 2 filters are not ready")
	assert.Regexp(t, `orders.id: not ready\n.*`+fix+`.*\nusers.name: ready`, output)

	server := testserver.Weir(t, flags...)
	c := transcript.Dial(t, server.Addr)
	followtest.AwaitAbsent(t, c, "users.name")
	c.Expect("BF.EXISTS orders.id 404", ":1")
	assert.Regexp(t, `orders.id in database 0: needs-setup: .*`+fix, mustOperate(t, "status", "--url", server.URL))
	require.Eventually(t, func() bool { return strings.Contains(server.Log(), fix) }, time.Minute, 5*time.Millisecond)

	_, rest, _ := strings.Cut(output, fix)
	line, _, _ := strings.Cut(fix+rest, "\n")
	d.Run(line)
	mustOperate(t, append([]string{"check"}, flags...)...)
	followtest.AwaitAbsent(t, c, "orders.id")
	assert.NotContains(t, output+server.Log(), followtest.Password)
}

func TestCheckPrintsSQLThatRunsAsOneScript(t *testing.T) {
	t.Parallel()
	d := followtest.Postgres(t)
	d.Run("DROP PUBLICATION weir", "ALTER ROLE weir NOREPLICATION", "ALTER TABLE users ADD email text")
	check := []string{"check", "--from", d.URL, "--follow", "orders.id", "--follow", "users.name", "--follow", "users.email"}
	output, err := operate(t, check...)
	require.ErrorContains(t, err, "3 of 3")
	d.Run(regexp.MustCompile(`\b(ALTER|CREATE|GRANT) .*;`).FindAllString(output, -1)...)
	mustOperate(t, check...)
}

func TestCheckGoesByTheCommandLineBeforeTheEnvironment(t *testing.T) {
	path := rebuildFile(t, "[[filter]]\nkey = 'good'\nexec = 'echo 1'\n[[filter]]\nkey = 'bad'\nexec = 'exit 3'\n")
	t.Setenv("WEIR_CONFIG", path)
	t.Setenv("WEIR_DIR", filepath.Join(t.TempDir(), "missing"))
	output, err := operate(t, "check", "--config", path)
	require.ErrorContains(t, err, "1 of 2")
	assert.Contains(t, output, "good: ready\nbad: not ready\n")

	output, err = operate(t, "check")
	require.ErrorContains(t, err, "missing")
	assert.Empty(t, output)
}

func TestFollowFlagsThatDoNotGoTogether(t *testing.T) {
	const url = "postgres://weir@127.0.0.1/shop"
	for message, flags := range map[string][]string{
		"--follow needs --from":       {"--follow", "orders.id"},
		"need --follow":               {"--from", url},
		"is not table.column":         {"--from", url, "--follow", "orders"},
		"postgres:// or mysql:// URL": {"--from", "ids.txt", "--follow", "orders.id"},
		"declared twice":              {"--from", url, "--follow", "orders.id", "--follow", "orders.id"},
		"cannot be negative":          {"--from", url, "--follow", "orders.id", "--max-lag", "-1s"},
		"nothing to check":            nil,
	} {
		_, err := operate(t, append([]string{"check"}, flags...)...)
		require.ErrorContains(t, err, message)
	}
}
