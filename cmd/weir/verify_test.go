package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/testserver"
)

// verify runs the real command with the read-only password, and returns its output and exit status.
func (s rebuildServer) verify(args ...string) (string, int) {
	args = append([]string{"verify", "orders", "--url", "redis://:reader@" + s.Addr, "--settle", "0s"}, args...)
	cmd := exec.CommandContext(s.t.Context(), testserver.WeirBinary(s.t), args...)
	output, _ := cmd.CombinedOutput() // the status tells
	return string(output), cmd.ProcessState.ExitCode()
}

func TestVerify(t *testing.T) {
	t.Parallel()
	s := newRebuildServer(t, "--requirepass", "secret", "--readonly-password", "reader")
	expect := func(status int, text string, args ...string) {
		t.Helper()
		output, got := s.verify(args...)
		assert.Contains(t, output, text)
		assert.Equal(t, status, got, output)
	}
	expect(1, "there is no such filter", "--exec", "seq 3")
	s.fails("--exec", "false", "--cuckoo")
	expect(1, "the filter is unbuilt", "--exec", "seq 3")

	s.succeeds("--exec", "seq 10000", "--error", "0.00000001")
	expect(0, `"orders" has all 10,000 keys of the source`, "--exec", "seq 10000", "--cuckoo", "--error", "0.1")
	expect(1, "\"orders\" lacks 5,000 of the source's 15,000 keys, such as:\n  \"10001\"\n  \"10002\"\n", "--exec", "seq 15000")
	assert.Equal(t, []bool{false}, s.lookUp(10001), "nothing was added")
	expect(1, "exit status 3", "--exec", "seq 10; exit 3")
	expect(1, "the source has no keys", "--exec", "true")
	rebuild := fmt.Sprintf("%s rebuild orders --url %s --settle 0s --exec 'seq 10000' >&2; seq 3", testserver.WeirBinary(t), s.URL)
	expect(1, "rebuilt meanwhile", "--exec", rebuild)

	// Each of these rows has several forms, and the filter holds only one of them.
	table := "id,note\n" + strings.Repeat(" 1 ,a\n2.0,b\n\"3,000\",c\n\"a\r\nb\",d\n", 2000) + " \u202egone\u009b ,e\n"
	require.NoError(t, s.client.CFAdd(t.Context(), "orders", "a\nb").Err())
	expect(1, "lacks 1 of the source's 8,001 keys, such as:\n  "+`" \u202egone\u009b "`+"\n", "--from", rebuildFile(t, table), "--column", "id")
	expect(0, "has all 2 keys", "--from", rebuildFile(t, "\"7\"\n\"\\u0038\"\n"))
}

func TestComparisonWaitsForLateAddsAndJoinsFormsAcrossBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		c := &comparison{grace: time.Second, lookUp: func(_ context.Context, items [][]byte) (found []bool, _ error) {
			for _, item := range items {
				found = append(found, string(item) == "here" || string(item) == "late" && time.Since(began) >= time.Second)
			}
			return found, nil
		}}
		add := func(items string, forms ...int) {
			require.NoError(t, c.add(t.Context(), bytes.Fields([]byte(items)), forms))
		}
		add("late HERE")
		add("here here", 0)
		add("Here GONE", 0)
		add("gone last", 0)
		require.NoError(t, c.finish(t.Context()))
		assert.Equal(t, []int64{5, 2}, []int64{c.keys, c.missed})
		assert.Equal(t, []string{`"GONE"`, `"last"`}, c.samples)
		assert.Equal(t, time.Second, time.Since(began), "the batches wait side by side")
	})
}
