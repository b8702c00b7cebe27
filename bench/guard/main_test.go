package main

import (
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/launch"
	"github.com/weir/weir/internal/testserver"
)

func TestSmallRunMeetsEveryTarget(t *testing.T) {
	testserver.Program(t, "postgres")
	testserver.Program(t, "redis-server")
	program, chart := filepath.Join(t.TempDir(), "guard"), filepath.Join(t.TempDir(), "chart.svg")
	require.NoError(t, launch.Build("github.com/weir/weir/bench/guard", program))

	cmd := exec.CommandContext(t.Context(), program, "--shrink", "100", "--weir", testserver.WeirBinary(t), "--chart", chart)
	cmd.Stderr = t.Output()
	table, err := cmd.Output()
	require.NoError(t, err)
	assert.Equal(t, 7, strings.Count(string(table), ": met |"), "%s", table)
	assert.Equal(t, 2, strings.Count(string(table), "| queries | 10,000 |"), "plain cache-aside lets every request through")

	svg, err := os.ReadFile(chart)
	require.NoError(t, err)
	var drawn struct {
		Bars []struct{} `xml:"rect"`
	}
	require.NoError(t, xml.Unmarshal(svg, &drawn))
	assert.Len(t, drawn.Bars, 5*2)
}

func TestMostAtOnce(t *testing.T) {
	assert.EqualValues(t, 2, mostAtOnce([]span{{0, 10}, {1, 2}, {2, 3}, {10, 11}}))
}

func TestTableShowsAMiss(t *testing.T) {
	var table strings.Builder
	writeTable(&table, []strategy{plain, weir}, []*load{{name: "a", unit: "b", target: "c", figures: []figure{{n: 1, met: true}, {n: 1200}}}})
	assert.Contains(t, table.String(), "| a | b | 1 | 1,200 | c: **missed** |")
}
