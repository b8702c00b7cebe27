//go:build unix

package source_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/sourcetest"
	"github.com/weir/weir/source"
)

func TestCommand(t *testing.T) {
	sourcetest.AssertItems(t, source.Spec{Exec: `printf 'id,n\n1,a\n' | gzip`, Column: "id"}, "1")
	sourcetest.AssertItems(t, source.Spec{Exec: `echo a; echo b &`}, "a", "b")
	sourcetest.AssertRefused(t, source.Spec{Exec: `seq 100000; echo lost it >&2; exit 3`}, `command seq: exit status 3, after printing "lost it"`)
	sourcetest.AssertRefused(t, source.Spec{Exec: `(echo a; exit 4) | cat`}, "exit status 4")
	sourcetest.AssertRefused(t, source.Spec{Exec: `false; echo a`}, "exit status 1")
	sourcetest.AssertRefused(t, source.Spec{Exec: `echo a | gzip; exit 5`}, "exit status 5")
	sourcetest.AssertRefused(t, source.Spec{Exec: `yes a,b`}, "this is a table")
	sourcetest.AssertStops(t, source.Spec{Exec: "yes"})
}

func TestCommandStartsAfterSettling(t *testing.T) {
	spec := fileOf(t, "ids", []byte("early\n"))
	items, _, err := sourcetest.ReadWatching(t, source.Spec{Exec: "cat " + spec.From}, func(phase string) {
		if phase == source.PhaseSettling {
			require.NoError(t, os.WriteFile(spec.From, []byte("late\n"), 0o600))
		}
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"late"}, items)
}

func TestCommandErrorsMaskSecrets(t *testing.T) {
	t.Setenv("WEIR_GROUP_SECRET", "hunter1")
	t.Setenv("PGPASSWORD", "hunter1 hunter2")
	t.Setenv("SHOP_URL", "postgres://me:hunter3@db")
	for printed, want := range map[string]string{
		`$WEIR_GROUP_SECRET, $PGPASSWORD`:       "***, ***",
		`$SHOP_URL`:                             "postgres://me:***@db",
		`redis://:hunter%204@cache hunter 4`:    "redis://:***@cache ***",
		`'postgres://db/?password=hunter5&a=b'`: "postgres://db/?password=***&a=b",
		`given hunter6`:                         "given ***",
	} {
		spec := source.Spec{Exec: "echo " + printed + " >&2; false", Secrets: []string{"", "hunter6"}}
		sourcetest.AssertRefused(t, spec, fmt.Sprintf("after printing %q", want))
	}
}

func TestCommandErrorsKeepOtherText(t *testing.T) {
	t.Setenv("AUTH_ENABLED", "1")
	t.Setenv("GIT_AUTHOR_NAME", "e")
	sourcetest.AssertRefused(t, source.Spec{Exec: `echo Error 1101: table -parts >&2; false`}, `"Error 1101: table -parts"`)
}

func TestCancelKillsTheCommandsChildren(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "held")
	require.NoError(t, syscall.Mkfifo(fifo, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	childIsGone := make(chan error)
	go func() {
		held, err := os.Open(fifo) // returns once the child has started
		cancel()
		if err == nil {
			defer held.Close()
			_, err = io.ReadAll(held)
		}
		childIsGone <- err
	}()
	_, err := sourcetest.New(t, source.Spec{Exec: "sleep 3600 > " + fifo + " & wait"}).Read(ctx, nil, nil)
	assert.ErrorIs(t, err, context.Canceled)
	assert.NoError(t, <-childIsGone)
}
