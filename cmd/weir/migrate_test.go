package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
)

func TestMigrateReportsWhatItCopiedAndLeft(t *testing.T) {
	config := nodetest.Config(t)
	config.Password = "secret"
	from, to := nodetest.StartWith(t, config).Addr(), nodetest.Start(t).Addr()
	source := transcript.Dial(t, from)
	source.Expect("AUTH secret", `+"OK"`)
	source.Expect(`BF.ADD "a\x00\n" x`, ":1")
	source.Expect("SELECT 5", `+"OK"`)
	source.Expect("CF.ADD elsewhere x", ":1")
	migrate := func(args ...string) (string, error) {
		var out strings.Builder
		root := app()
		root.Writer = &out
		err := root.Run(t.Context(), append([]string{
			"weir", "migrate", "--from", "redis://" + from, "--from-password", "secret", "--url", "redis://" + to,
		}, args...))
		return out.String(), err
	}

	out, err := migrate()
	require.NoError(t, err)
	assert.Contains(t, out, "Found 1 filter. Skipping 0 keys of other types.\n"+`copied "a\x00\n"`+"\nCopied 1 of 1 filter,")
	assert.Contains(t, out, "Database 5 of the source holds filters too.")
	transcript.Dial(t, to).Expect(`BF.EXISTS "a\x00\n" x`, ":1")

	out, err = migrate()
	assert.EqualError(t, err, "1 filter was not copied")
	assert.Contains(t, out, `NOT COPIED "a\x00\n": the target has that key; --replace overwrites it`)

	_, err = migrate("--replace")
	assert.NoError(t, err)
	_, err = migrate("--attempts", "0")
	assert.ErrorContains(t, err, "at least 1")
}

// signalWhenCaughtUp is a command's output, read by a user who presses Ctrl-C as soon as it says to.
type signalWhenCaughtUp struct {
	strings.Builder
	signal func()
}

func (out *signalWhenCaughtUp) Write(p []byte) (int, error) {
	if strings.Contains(string(p), "has caught up") {
		out.signal()
	}
	return out.Builder.Write(p)
}

func TestMigrateLiveDrainsOnASignal(t *testing.T) {
	from := testserver.Redis(t, "--requirepass", "secret", "--repl-diskless-sync-delay", "0")
	ctx, signal := context.WithCancel(t.Context())
	defer signal()
	out, root := &signalWhenCaughtUp{signal: signal}, app()
	root.Writer = out
	require.NoError(t, root.Run(ctx, []string{
		"weir", "migrate", "--live", "--from", "redis://:secret@" + from.Addr, "--url", "redis://" + nodetest.Start(t).Addr(),
	}))
	assert.Contains(t, out.String(), "The target has every write that the source acknowledged.")
	assert.NotContains(t, out.String(), "secret")
}
