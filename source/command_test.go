//go:build unix

package source

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCommand(t *testing.T) {
	assertItems(t, Spec{Exec: `printf 'id,n\n1,a\n' | gzip`, Column: "id"}, "1")
	assertItems(t, Spec{Exec: `echo a; echo b &`}, "a", "b")
	assertRefused(t, Spec{Exec: `seq 100000; echo lost it >&2; exit 3`}, `command seq: exit status 3, after printing "lost it"`)
	assertRefused(t, Spec{Exec: `(echo a; exit 4) | cat`}, "exit status 4")
	assertRefused(t, Spec{Exec: `false; echo a`}, "exit status 1")
	assertRefused(t, Spec{Exec: `echo a | gzip; exit 5`}, "exit status 5")
	assertRefused(t, Spec{Exec: `yes a,b`}, "this is a table")
	assertStops(t, Spec{Exec: "yes"})
}

func TestCommandStartsAfterSettling(t *testing.T) {
	spec := fileOf(t, "ids", []byte("early\n"))
	items, _, err := readWatching(t, Spec{Exec: "cat " + spec.From}, func(phase string) {
		if phase == PhaseSettling {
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
		_, _, err := readAll(t, Spec{Exec: command})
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
	_, err := newSource(t, Spec{Exec: "sleep 3600 > " + fifo + " & wait"}).Read(ctx, nil, nil)
	assert.ErrorIs(t, err, context.Canceled)
	assert.NoError(t, <-childIsGone)
}
