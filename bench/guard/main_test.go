package main

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/bench/rig"
)

func TestChartHasABarForEachChartedFigure(t *testing.T) {
	figures := []figure{{n: 999}, {n: 9}}
	svg := chart([]strategy{plain, weir}, []*load{{name: "a < b", charted: true, figures: figures}, {figures: figures}})
	var drawn struct {
		Bars []struct {
			Width int `xml:"width,attr"`
		} `xml:"rect"`
	}
	require.NoError(t, xml.Unmarshal(svg, &drawn))
	require.Len(t, drawn.Bars, 2)
	assert.InDelta(t, 3*drawn.Bars[1].Width, drawn.Bars[0].Width, 1, "the scale is logarithmic")
}

func TestMostAtOnce(t *testing.T) {
	assert.EqualValues(t, 2, mostAtOnce([]span{{0, 10}, {1, 2}, {2, 3}, {10, 11}}))
}

func TestTableShowsAMiss(t *testing.T) {
	loads := []*load{{name: "a", unit: "b", target: "c", figures: []figure{{n: 1, met: true}, {n: 1200}}}}
	var judged, bare strings.Builder
	writeTable(rig.Table{Writer: &judged}, []strategy{plain, weir}, loads)
	assert.Contains(t, judged.String(), "| a | b | 1 | 1,200 | c: **missed** |")
	writeTable(rig.Table{Writer: &bare, NoTargets: true}, []strategy{plain, weir}, loads)
	assert.Contains(t, bare.String(), "|---|--:|--:|--:|\n| a | b | 1 | 1,200 |\n")
}
