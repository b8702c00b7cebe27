//go:build linux

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/bench/rig"
)

func TestVerdict(t *testing.T) {
	for _, test := range []struct {
		unit       unit
		weir, peer sample
		target     target
		want       string
	}{
		{itemsPerSecond, sample{value: 30}, sample{value: 10}, times(3), "3x: met"},
		{itemsPerSecond, sample{value: 29}, sample{value: 10}, times(3), "3x: **missed**"},
		{itemsPerSecond, sample{value: 30, p99: 2}, sample{value: 10, p99: 1}, target{ratio: 2, p99NoWorse: true}, "2x, p99 no worse: **missed**"},
		{bytesResident, sample{value: 14}, sample{value: 10}, times(1.5), "at most 1.5x: met"},
		{bytesResident, sample{value: 16}, sample{value: 10}, times(1.5), "at most 1.5x: **missed**"},
		{shareOfCore, sample{value: 0.002}, sample{value: 0.001}, times(1), "at most 1x: **missed**"},
		{seconds, sample{value: 1}, sample{value: 3}, target{ratio: 2, seconds: 2}, "2x, at most 2 s: met"},
		{seconds, sample{value: 3}, sample{value: 9}, target{ratio: 2, seconds: 2}, "2x, at most 2 s: **missed**"},
		{latency, sample{value: 0.004}, sample{value: 0.001}, target{seconds: 0.005}, "under 5 ms: met"},
		{latency, sample{value: 0.006}, sample{value: 0.001}, target{seconds: 0.005}, "under 5 ms: **missed**"},
	} {
		r := row{unit: test.unit, medians: map[column]sample{ours: test.weir, rival: test.peer}}
		assert.Equal(t, test.want, r.verdict(test.target))
	}
}

func TestTenTimesTheInputIsACost(t *testing.T) {
	r := row{unit: seconds, reference: misses{}, medians: map[column]sample{ours: {value: 13}, rival: {value: 1}}}
	assert.Equal(t, "at most 12x: **missed**", r.verdict(times(12)))
}

func TestOneServerGivesNoRatio(t *testing.T) {
	r := row{name: "work", goal: times(2), medians: map[column]sample{ours: {value: 2e6, cpuPerItem: 7}}}
	assert.Len(t, plan{only: rig.Weir}.sides(&r), 1)
	assert.Equal(t, []string{"work", "2.00M/s", "", "", "7", "", "", "", ""}, r.cells())
}

func TestMedian(t *testing.T) {
	runs := []sample{{value: 9, p99: 5}, {value: 1, p99: 1}, {value: 2, cpuPerItem: 7, p99: 90}}
	assert.Equal(t, sample{value: 2, cpuPerItem: 7, p99: 5}, median(runs))
}

func TestAgainstAnotherWeir(t *testing.T) {
	pairs := func(u unit, values ...float64) *row {
		r := &row{unit: u, samples: map[column][]sample{}}
		for _, value := range values {
			r.samples[ours] = append(r.samples[ours], sample{value: value})
			r.samples[rival] = append(r.samples[rival], sample{value: 100})
		}
		return r
	}
	assert.Equal(t, []string{"0.96x", "0.90 to 1.10", "3", "**behind**"}, pairs(itemsPerSecond, 110, 90, 96).cellsAgainst()[3:])
	assert.Equal(t, []string{"1.25x", "1.00 to 2.00", "3", ""}, pairs(seconds, 50, 80, 100).cellsAgainst()[3:])

	assert.False(t, pairs(itemsPerSecond, 100, 100).hasEnoughPairs(2*rowBudget))
	assert.True(t, pairs(itemsPerSecond, 100, 98, 100).hasEnoughPairs(0))
	assert.False(t, pairs(itemsPerSecond, 100, 96, 100).hasEnoughPairs(0), "it may be behind")
	assert.True(t, pairs(itemsPerSecond, 100, 96, 100).hasEnoughPairs(2*rowBudget))
}
