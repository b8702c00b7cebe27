package source_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/sourcetest"
	"github.com/weir/weir/source"
	"github.com/weir/weir/source/stream"
)

func TestNewRefusesBadCombinations(t *testing.T) {
	for message, spec := range map[string]source.Spec{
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
		_, err := source.New(spec)
		assert.ErrorContains(t, err, message)
	}
}

func TestConnectionStringIsNotTakenForAPath(t *testing.T) {
	for _, from := range []string{"me:hunter2@tcp(db)/shop", ":hunter2@cache:6379", "host=db password=hunter2", "Server=db;Pwd=hunter2"} {
		_, err := source.New(source.Spec{From: from})
		require.ErrorContains(t, err, "looks like a connection string")
		assert.NotContains(t, err.Error(), "hunter2")
	}
	for _, path := range []string{"ids@2.txt", "./a:b@c", `C:\me@home\ids.txt`, "day=1/ids.txt"} {
		sourcetest.New(t, source.Spec{From: path})
	}
}

func TestPredates(t *testing.T) {
	assert.True(t, sourcetest.New(t, source.Spec{From: "ids.txt"}).Predates())
	assert.True(t, sourcetest.New(t, source.Spec{From: "-"}).Predates())
	assert.False(t, sourcetest.New(t, source.Spec{From: "-", IsCurrent: true}).Predates())
	assert.False(t, sourcetest.New(t, source.Spec{Exec: "cat ids.txt"}).Predates())
	assert.False(t, sourcetest.New(t, source.Spec{From: "redis://cache"}).Predates())
}

func TestPasswordsAreNeverShown(t *testing.T) {
	for name, spec := range map[string]source.Spec{
		"postgres://db:5432/shop": {From: "postgres://me:hunter2@db:5432/shop?sslmode=require", Query: "q"},
		"postgres://db/shop":      {From: "postgres://db/shop?password=hunter2", Query: "q"},
		"mysql://db/shop":         {From: "mysql://me:hunter2@db/shop", Query: "q"},
		"rediss://cache/2":        {From: "rediss://:hunter2@cache/2"},
		"command mysql":           {Exec: "mysql -phunter2"},
		"command":                 {Exec: "PGPASSWORD='a hunter2' psql"},
	} {
		assert.Equal(t, name, sourcetest.New(t, spec).String())
	}
	for _, from := range []string{
		"postgres://me:12/hunter2@db/shop", "postgres://me:a@hunter2@db", "mysql://me:hunter2%@db", "mysql://me:1#hunter2@db",
		"jdbc:mysql://me:hunter2@db", "me:hunter2@tcp(db)/shop", "host=db password=hunter2",
	} {
		_, err := source.New(source.Spec{From: from, Query: "q"})
		require.Error(t, err, from)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, _, err := sourcetest.ReadAll(t, source.Spec{From: "postgres://me:hunter2@127.0.0.1:port/shop", Query: "q"})
	assert.ErrorIs(t, err, stream.ErrBadURL)
}

func TestCancelInterruptsSettling(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := sourcetest.New(t, source.Spec{Exec: "true", Settle: time.Hour}).Read(ctx, nil, func(p source.Progress) {
		assert.Equal(t, source.PhaseSettling, p.Phase)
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
	_, err := sourcetest.New(t, source.Spec{From: "-", Stdin: r}).Read(ctx, nil, nil)
	assert.ErrorIs(t, err, context.Canceled)
}
