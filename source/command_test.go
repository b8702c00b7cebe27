//go:build unix

package source_test

import (
	"context"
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

func TestCommandErrorsHidePasswords(t *testing.T) {
	t.Setenv("SHOP_PASSWORD", "hunter1")
	for _, command := range []string{
		`echo $SHOP_PASSWORD >&2; false`,
		`set -x; PGPASSWORD='hunter2 hunter3' false`,
		`echo -phunter4 --password=hunter5 postgres://me:hunter6@db >&2; false`,
	} {
		_, _, err := sourcetest.ReadAll(t, source.Spec{Exec: command})
		require.ErrorContains(t, err, "***")
		assert.NotContains(t, err.Error(), "hunter")
	}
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
