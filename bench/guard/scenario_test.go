//go:build !race

// The race detector would only slow these loads; package guard has its own tests of races.

package main

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/testserver"
)

// TestMain lets the test binary be the service processes, which saves building the program.
func TestMain(m *testing.M) {
	if slices.Equal(os.Args[1:], []string{"service"}) {
		main()
		return
	}
	m.Run()
}

func TestSmallRunMeetsEveryTarget(t *testing.T) {
	testserver.Program(t, "postgres")
	testserver.Program(t, "redis-server")
	s := &environment{shrink: 100}
	defer s.close()
	require.NoError(t, s.setUp(t.Context(), testserver.WeirBinary(t), ""))
	loads := s.loads()
	for _, l := range loads {
		figure, err := s.measure(t.Context(), l, l.judged())
		require.NoError(t, err)
		assert.True(t, figure.met, "%s: %s, but the target is %s", l.name, figure, l.target)
	}
	control, err := s.measure(t.Context(), loads[0], plain)
	require.NoError(t, err)
	assert.EqualValues(t, 10_000, control.n, "plain cache-aside lets every request through")
	control, err = s.measure(t.Context(), loads[len(loads)-1], weir)
	require.NoError(t, err)
	assert.Positive(t, control.n, "a filter that follows no table rejects other writers' rows")
}
