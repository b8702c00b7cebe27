//go:build linux

package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/nodetest"
)

func TestVerdicts(t *testing.T) {
	var table strings.Builder
	report(&table, []row{
		{title: "at the bounds", usage: usage{1000e6, 1300e6, 3512e6}},
		{title: "past them", usage: usage{1000e6, 1300e6 + 1, 3512e6 + 1}, rising: true},
		{title: "broken", err: errors.New("a|b\nc")},
	})
	require.Contains(t, table.String(), "| at the bounds | 1,000 MB | 1,300 MB | 1,300 MB | 3,512 MB | 3,512 MB | met |")
	require.Contains(t, table.String(), "**missed memory, missed disk, did not level off**")
	require.Contains(t, table.String(), `**failed: a\|b c**`)
}

func TestStoppedGrowing(t *testing.T) {
	judge := func(at func(i int64) usage) bool {
		var samples []usage
		for i := range int64(1000) {
			samples = append(samples, at(i))
		}
		return stoppedGrowing(quarterPeaks(samples))
	}
	require.True(t, judge(func(i int64) usage { return usage{resident: min(i, 200) * 1e6, disk: i % 100 * 1e6} }))
	require.False(t, judge(func(i int64) usage { return usage{resident: 100e6 + i*1e5} }))
	require.False(t, judge(func(i int64) usage { return usage{disk: 100e6 + i*1e5} }))
}

func TestVerifyNoticesAbsentItems(t *testing.T) {
	run := &trial{Server: &launch.Server{Addr: nodetest.Start(t).Addr()}}
	s := run.track(&set{add: "BF.MADD small:", exists: "BF.MEXISTS small:", keys: batch})
	require.NoError(t, run.add(t.Context(), s, 2*batch))
	items, err := run.verify(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 2*batch, items)
	s.next += batch
	_, err = run.verify(t.Context())
	require.ErrorContains(t, err, "read as absent")
}
