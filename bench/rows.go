//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/bench/rig"
)

// plan is how much to measure.
type plan struct {
	runs     uint64
	duration time.Duration
	shrink   uint64
	only     rig.Contender // empty for all

	otherWeir string // if set, the path of a weir that is the rival in every row
}

// row is one line of the table.
type row struct {
	name        string
	work        scenario
	unit        unit
	floor, goal target // the least that is acceptable, and what weir aims for

	reference scenario // if set, the rival is weir doing this, and not RedisBloom
	against   string   // names the reference

	baseline   bool          // the baseline server can do this work
	ownServers bool          // it starts from empty servers, instead of sharing filled ones
	early      bool          // it needs a filter before other rows have filled it
	fsync      string        // when its own servers do; by default RedisBloom keeps no log
	transport  rig.Transport // of its own servers

	samples map[column][]sample // of the runs so far
	medians map[column]sample   // set once measured
}

const (
	always      = "always"
	everySecond = "everysec"
)

// target is what weir's figure must reach. The zero value asks nothing.
type target struct {
	ratio      float64 // to the rival: times as fast, or at most this many times the cost
	p99NoWorse bool
	seconds    float64 // at most
}

func times(ratio float64) target { return target{ratio: ratio} }

var (
	batches     = shape{items: 100, pipeline: 8, connections: 8}
	pipelined   = shape{items: 1, pipeline: 64, connections: 50}
	unpipelined = shape{items: 1, pipeline: 1, connections: 50}
	bulk        = shape{items: fillBatch, pipeline: 1, connections: 8}
)

func (p plan) rows() []*row {
	var (
		million = p.size(1e6)
		small   = filter{family: "BF", key: "small", items: million, reserved: true}
		large   = filter{family: "BF", key: "large", items: p.size(100e6), reserved: true}
		grown   = filter{family: "BF", key: "grown", items: million}
		cuckoo  = filter{family: "CF", key: "cuckoo", items: p.size(10e6), reserved: true}
		many    = filter{family: "BF", key: "many:", items: p.size(10e6), keys: p.size(10e6) / 100}
		crowd   = filter{family: "BF", key: "crowd:", items: 10 * million, keys: million}

		none target
	)
	var unreleased []*row
	if p.otherWeir == "" { // the released weir has no scripts or windows
		unreleased = append(scriptRows(small, large), windowRows(small, large)...)
	}
	return slices.Concat([]*row{
		lookupRow("BF.MEXISTS", batches, small, times(1.8), times(4)),
		lookupRow("BF.MEXISTS", batches, large, times(5), times(8)),
		lookupRow("BF.MEXISTS", batches, grown, none, times(4)),
		lookupRow("CF.MEXISTS", batches, cuckoo, none, times(7)),
		lookupRow("BF.EXISTS", pipelined, small, times(2.5), none),
		lookupRow("BF.EXISTS", pipelined, large, times(4), times(6)),
		lookupRow("BF.EXISTS", pipelined, many, none, times(2)),
		lookupRow("BF.EXISTS", unpipelined, small, times(0.9), target{ratio: 1.2, p99NoWorse: true}),
		lookupRow("BF.EXISTS", unpipelined, large, times(0.9), target{ratio: 1.2, p99NoWorse: true}),

		ceilingRow("BF.MEXISTS", batches),
		ceilingRow("BF.EXISTS", pipelined),
		ceilingRow("BF.EXISTS", unpipelined),

		writeRow("`BF.MADD`", bulk, large, adds{"BF.MADD", bulk, large}, 6),
		writeRow("`BF.ADD`", pipelined, large, adds{"BF.ADD", pipelined, large}, 4),
		writeRow("`BF.ADD`", unpipelined, large, adds{"BF.ADD", unpipelined, large}, 1.2),
		writeRow("`BF.ADD` and `BF.EXISTS` in turn", pipelined, large, alternation{pipelined, large}, 2),
		writeRow("`CF.INSERT` up to capacity, in batches", bulk, cuckoo, filling{cuckoo}, 3),
		writeRow("`CF.DEL`", pipelined, cuckoo, deletes{pipelined, cuckoo}, 3),

		{
			name: fmt.Sprintf("resident memory, %s of capacity 100", crowd),
			work: footprint{crowd}, unit: bytesResident, floor: times(1.5), goal: times(1), ownServers: true,
		},
		{
			name: fmt.Sprintf("restart to first answer after `SAVE`, %s of capacity 100", crowd),
			work: reloading{crowd}, unit: seconds, goal: times(1), ownServers: true,
		},
		{
			name: fmt.Sprintf("CPU while idle, %d connections, %s", unpipelined.connections, small),
			work: resting{small}, unit: shareOfCore, goal: times(1), ownServers: true,
		},
		{
			name: fmt.Sprintf("restart to first answer after `kill -9` under load, %s", large),
			work: restart{large}, unit: seconds, goal: target{ratio: 2, seconds: 2}, early: true,
		},
		stallRow("is snapshotted", million, snapshotting{}),
		stallRow("is rebuilt", million, rebuilding{}),
		stallRow("grows to that size", million, growing{}),
	}, p.bulkRows(small, large), p.localRows(small, large), unreleased, p.longWriteRows())
}

func lookupRow(command string, s shape, f filter, floor, goal target) *row {
	return &row{
		name: fmt.Sprintf("`%s`%s, %s", command, s, f),
		work: lookups{command, s, f}, floor: floor, goal: goal, baseline: f.family == "BF" && f.reserved,
	}
}

func ceilingRow(command string, s shape) *row {
	return &row{name: fmt.Sprintf("ceiling: `%s`%s, missing key", command, s), work: misses{command, s}, baseline: true}
}

func stallRow(what string, thousandth uint64, e event) *row {
	return &row{
		name: fmt.Sprintf("p99.9 of lookups while a filter of %s %s", humanize.Bytes(1000*thousandth), what),
		work: stalls{e, thousandth}, reference: stalls{idling{}, thousandth}, against: "weir at rest",
		unit: latency, goal: target{seconds: 0.005}, ownServers: true,
	}
}

func writeRow(what string, s shape, f filter, work scenario, goal float64) *row {
	return &row{
		name: fmt.Sprintf("%s%s, capacity %s, `always`", what, s, count(f.items)),
		work: work, goal: times(goal), ownServers: true, fsync: always,
	}
}

// size shrinks a number of items, keeping it to whole batches.
func (p plan) size(items uint64) uint64 { return max(wholeBatches(items/p.shrink), fillBatch) }

func wholeBatches(items uint64) uint64 { return items - items%fillBatch }

func count(n uint64) string {
	value, prefix := humanize.ComputeSI(float64(n))
	return humanize.FtoaWithDigits(value, 1) + prefix
}
