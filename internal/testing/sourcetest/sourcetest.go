// Package sourcetest reads sources in tests, and checks their items.
package sourcetest

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/source"
)

// New makes a source that does not pause to settle.
func New(t testing.TB, spec source.Spec) *source.Source {
	t.Helper()
	if spec.Settle == 0 {
		spec.Settle = time.Nanosecond
	}
	s, err := source.New(spec)
	require.NoError(t, err)
	return s
}

// ReadWatching reads a source, and calls onPhase whenever the phase changes.
func ReadWatching(t testing.TB, spec source.Spec, onPhase func(string)) (items []string, _ source.Summary, _ error) {
	t.Helper()
	phase := ""
	summary, err := New(t, spec).Read(t.Context(), func(batch [][]byte) error {
		for _, item := range batch {
			items = append(items, string(item))
		}
		return nil
	}, func(p source.Progress) {
		if p.Phase != phase {
			phase = p.Phase
			onPhase(phase)
		}
	})
	return items, summary, err
}

// ReadAll returns all of a source's items.
func ReadAll(t testing.TB, spec source.Spec) ([]string, source.Summary, error) {
	t.Helper()
	return ReadWatching(t, spec, func(string) {})
}

// AssertItems checks a source's items, in any order.
func AssertItems(t *testing.T, spec source.Spec, want ...string) source.Summary {
	t.Helper()
	items, summary, err := ReadAll(t, spec)
	assert.NoError(t, err, spec.Query)
	assert.ElementsMatch(t, want, items, spec.Query)
	assert.EqualValues(t, len(items), summary.Items)
	return summary
}

// AssertRefused checks that reading a source fails with the message.
func AssertRefused(t *testing.T, spec source.Spec, message string) {
	t.Helper()
	_, _, err := ReadAll(t, spec)
	assert.ErrorContains(t, err, message, spec.Query)
}

// AssertStops checks that an endless source ends when its sink fails, and when it is cancelled.
func AssertStops(t *testing.T, spec source.Spec) {
	t.Helper()
	_, err := New(t, spec).Read(t.Context(), func([][]byte) error { return assert.AnError }, nil)
	assert.Equal(t, assert.AnError, err)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = New(t, spec).Read(ctx, func([][]byte) error { cancel(); return nil }, nil)
	assert.ErrorIs(t, err, context.Canceled)
}

// AssertNeedsCurrent checks a source whose only item is "1".
func AssertNeedsCurrent(t *testing.T, spec source.Spec, message string) {
	t.Helper()
	AssertRefused(t, spec, message)
	spec.IsCurrent = true
	AssertItems(t, spec, "1")
}

// Piped is a source that reads text from standard input.
func Piped(text, column string) source.Spec {
	return source.Spec{From: "-", Stdin: strings.NewReader(text), Column: column}
}
