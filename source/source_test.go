package source

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newSource(t testing.TB, spec Spec) *Source {
	t.Helper()
	if spec.Settle == 0 {
		spec.Settle = time.Nanosecond
	}
	s, err := New(spec)
	require.NoError(t, err)
	return s
}

// readWatching reads a source, and calls onPhase whenever the phase changes.
func readWatching(t testing.TB, spec Spec, onPhase func(string)) (items []string, _ Summary, _ error) {
	t.Helper()
	phase := ""
	summary, err := newSource(t, spec).Read(t.Context(), func(batch [][]byte) error {
		for _, item := range batch {
			items = append(items, string(item))
		}
		return nil
	}, func(p Progress) {
		if p.Phase != phase {
			phase = p.Phase
			onPhase(phase)
		}
	})
	return items, summary, err
}

func readAll(t testing.TB, spec Spec) ([]string, Summary, error) {
	t.Helper()
	return readWatching(t, spec, func(string) {})
}

func assertItems(t *testing.T, spec Spec, want ...string) Summary {
	t.Helper()
	items, summary, err := readAll(t, spec)
	assert.NoError(t, err, spec.Query)
	assert.ElementsMatch(t, want, items, spec.Query)
	assert.EqualValues(t, len(items), summary.Items)
	return summary
}

func assertRefused(t *testing.T, spec Spec, message string) {
	t.Helper()
	_, _, err := readAll(t, spec)
	assert.ErrorContains(t, err, message, spec.Query)
}

// assertStops checks that an endless source ends when its sink fails, and when it is cancelled.
func assertStops(t *testing.T, spec Spec) {
	t.Helper()
	_, err := newSource(t, spec).Read(t.Context(), func([][]byte) error { return assert.AnError }, nil)
	assert.Equal(t, assert.AnError, err)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = newSource(t, spec).Read(ctx, func([][]byte) error { cancel(); return nil }, nil)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestNewRefusesBadCombinations(t *testing.T) {
	for message, spec := range map[string]Spec{
		"give one source":         {},
		"either --from or --exec": {From: "a", Exec: "b"},
		"cannot be negative":      {From: "a", Settle: -1},
		"--lines or --column":     {From: "a", Lines: true, Column: "id"},
		"needs --query":           {From: "postgres://db/shop"},
		"--query needs":           {From: "ids.txt", Query: "SELECT 1"},
		"redis:// URL":            {Exec: "ls", Set: "ids"},
		"does not apply to Redis": {From: "redis://cache", Column: "id"},
		"--lines applies only":    {From: "redis://cache", Lines: true},
		"anything else":           {From: "s3://bucket/ids"},
		"only the options":        {From: "mysql://db/shop?strict=1", Query: "SELECT 1"},
		"URL is not valid":        {From: "redis://cache/first"},
	} {
		_, err := New(spec)
		assert.ErrorContains(t, err, message)
	}
}

func TestConnectionStringIsNotTakenForAPath(t *testing.T) {
	for _, from := range []string{"me:hunter2@tcp(db)/shop", ":hunter2@cache:6379", "host=db password=hunter2", "Server=db;Pwd=hunter2"} {
		_, err := New(Spec{From: from})
		require.ErrorContains(t, err, "looks like a connection string")
		assert.NotContains(t, err.Error(), "hunter2")
	}
	for _, path := range []string{"ids@2.txt", "./a:b@c", `C:\me@home\ids.txt`, "day=1/ids.txt"} {
		newSource(t, Spec{From: path})
	}
}

func TestPredates(t *testing.T) {
	assert.True(t, newSource(t, Spec{From: "ids.txt"}).Predates())
	assert.True(t, newSource(t, Spec{From: "-"}).Predates())
	assert.False(t, newSource(t, Spec{From: "-", IsCurrent: true}).Predates())
	assert.False(t, newSource(t, Spec{Exec: "cat ids.txt"}).Predates())
	assert.False(t, newSource(t, Spec{From: "redis://cache"}).Predates())
}

func TestPasswordsAreNeverShown(t *testing.T) {
	for name, spec := range map[string]Spec{
		"postgres://db:5432/shop": {From: "postgres://me:hunter2@db:5432/shop?sslmode=require", Query: "q"},
		"postgres://db/shop":      {From: "postgres://db/shop?password=hunter2", Query: "q"},
		"mysql://db/shop":         {From: "mysql://me:hunter2@db/shop", Query: "q"},
		"rediss://cache/2":        {From: "rediss://:hunter2@cache/2"},
		"command mysql":           {Exec: "mysql -phunter2"},
		"command":                 {Exec: "PGPASSWORD='a hunter2' psql"},
	} {
		assert.Equal(t, name, newSource(t, spec).String())
	}
	for _, from := range []string{
		"postgres://me:12/hunter2@db/shop", "postgres://me:a@hunter2@db", "mysql://me:hunter2%@db", "mysql://me:1#hunter2@db",
		"jdbc:mysql://me:hunter2@db", "me:hunter2@tcp(db)/shop", "host=db password=hunter2",
	} {
		_, err := New(Spec{From: from, Query: "q"})
		require.Error(t, err, from)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, _, err := readAll(t, Spec{From: "postgres://me:hunter2@127.0.0.1:port/shop", Query: "q"})
	assert.ErrorIs(t, err, errBadURL)
}

func TestCancelInterruptsSettling(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := newSource(t, Spec{Exec: "true", Settle: time.Hour}).Read(ctx, nil, func(p Progress) {
		assert.Equal(t, PhaseSettling, p.Phase)
		cancel()
	})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestCancelInterruptsSilentInput(t *testing.T) {
	r, w := io.Pipe()
	defer w.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = io.Copy(w, strings.NewReader("one\n"))
		cancel()
	}()
	_, err := newSource(t, Spec{From: "-", Stdin: r}).Read(ctx, nil, nil)
	assert.ErrorIs(t, err, context.Canceled)
}

// assertNeedsCurrent checks a source whose only item is "1".
func assertNeedsCurrent(t *testing.T, spec Spec, message string) {
	t.Helper()
	assertRefused(t, spec, message)
	spec.IsCurrent = true
	assertItems(t, spec, "1")
}
