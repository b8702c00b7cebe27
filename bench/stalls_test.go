//go:build linux

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/bloom"
)

func TestStalledFilterHasAGigabyte(t *testing.T) {
	size, err := bloom.Config{Capacity: stalls{thousandth: 1e6}.filter().items, ErrorRate: errorRate, Expansion: 2}.Size()
	require.NoError(t, err)
	assert.GreaterOrEqual(t, size, uint64(1e9))
	assert.Less(t, size, uint64(1.05e9))
}
