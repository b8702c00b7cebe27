//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weir/weir/bench/rig"
)

// With --against, each row runs on this weir and on another, in pairs of runs.
// Only a row that may be behind takes more than a few pairs.
const (
	tolerated   = 0.97 // A row with a lower ratio is behind.
	fewestPairs = 3
	rowBudget   = 8 * time.Second // After this long, a row that has its fewest pairs starts no other.
)

// pairRatios returns, for each pair of runs and in ascending order, how many times as good this weir was.
func (r *row) pairRatios() (ratios []float64) {
	for i, this := range r.samples[ours] {
		ratio := this.value / r.samples[rival][i].value
		if this.value == r.samples[rival][i].value {
			ratio = 1 // Both can be 0, as for the CPU of an idle server.
		}
		if r.unit != itemsPerSecond {
			ratio = 1 / ratio
		}
		ratios = append(ratios, ratio)
	}
	slices.Sort(ratios)
	return ratios
}

// hasEnoughPairs reports whether a row that has been running for some time can stop.
func (r *row) hasEnoughPairs(elapsed time.Duration) bool {
	ratios := r.pairRatios()
	return len(ratios) >= fewestPairs && (ratios[0] >= tolerated || elapsed > rowBudget)
}

func (r *row) cellsAgainst() []string {
	ratios := r.pairRatios()
	n := len(ratios)
	median := (ratios[(n-1)/2] + ratios[n/2]) / 2
	verdict := ""
	if median < tolerated {
		verdict = "**behind**"
	}
	return []string{
		r.name, r.figure(ours), r.figure(rival),
		fmt.Sprintf("%.2fx", median), fmt.Sprintf("%.2f to %.2f", ratios[0], ratios[n-1]), fmt.Sprint(n), verdict,
	}
}

func printHeadingAgainst(w io.Writer, servers *rig.Rig, p plan) {
	fmt.Fprintf(w, "%s The other is %s.\nUp to %d pairs of runs of %s, in alternating order, with sizes divided by %d. "+
		"The ratio is the pairs' median, and above 1 this weir is the better.\n",
		servers.DescribeMachine(), p.otherWeir, p.runs, p.duration, p.shrink)
	fmt.Fprintf(w, "\n| work | this weir | the other | ratio | spread | pairs | below %gx |\n|---|--:|--:|--:|--:|--:|---|\n", tolerated)
}
