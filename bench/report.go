//go:build linux

package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/weir/weir/bench/rig"
)

// unit is what a row measures.
type unit int

const (
	itemsPerSecond unit = iota
	bytesResident
	seconds
	latency // in seconds
	shareOfCore
)

func (u unit) format(value float64) string {
	switch {
	case u == bytesResident:
		return fmt.Sprintf("%.0f MB", value/1e6)
	case u == seconds:
		return fmt.Sprintf("%.3g s", value)
	case u == latency:
		return fmt.Sprintf("%.2f ms", value*1e3)
	case u == shareOfCore:
		return fmt.Sprintf("%.3f%% of a core", value*100)
	case value < 1e4:
		return fmt.Sprintf("%.1fk/s", value/1e3)
	case value < 1e6:
		return fmt.Sprintf("%.0fk/s", value/1e3)
	}
	return fmt.Sprintf("%.2fM/s", value/1e6)
}

const (
	clientBoundMark = "†"
	targetColumns   = 2 // The floor and the goal end each row.
)

func printHeading(w rig.Table, machine string, p plan) {
	fmt.Fprintf(w, "%s\nServer and client on a core each, 16-byte items, half of the lookups present, median of %d alternating runs of %s.\n",
		machine, p.runs, p.duration)
	if p.shrink > 1 {
		fmt.Fprintf(w, "Sizes are divided by %d, but the targets are for full sizes.\n", p.shrink)
	}
	w.Heading(targetColumns, "work", "weir", "RedisBloom", "baseline", "server CPU per item, ns", "p99, ms", "ratio", "floor", "goal")
}

func printNotes(w io.Writer) {
	fmt.Fprint(w, "\nRates are items per second. CPU and p99 follow the order of the servers; p99 is the wait for a whole pipeline.\n",
		clientBoundMark, " marks a run whose client was the bottleneck: its core was over 90% busy, and busier than the server's.\n")
}

func printFailure(w rig.Table, r *row, err error) {
	reason, _, _ := strings.Cut(err.Error(), "\n")
	w.Row(0, r.name, "**failed**: "+reason)
}

func (r *row) cells() []string {
	values := make([]string, 3)
	var cpu, p99 []string
	for i, column := range []column{ours, rival, baseline} {
		s, measured := r.medians[column]
		if !measured {
			continue
		}
		values[i] = r.figure(column)
		if column == rival && r.reference != nil {
			values[i] += " (" + r.against + ")"
		}
		if r.unit == itemsPerSecond {
			cpu = append(cpu, fmt.Sprintf("%.0f", s.cpuPerItem))
		}
		if s.p99 > 0 {
			p99 = append(p99, fmt.Sprintf("%.2f", s.p99.Seconds()*1e3))
		}
	}
	cells := []string{r.name, values[0], values[1], values[2], strings.Join(cpu, " / "), strings.Join(p99, " / ")}
	if !r.compared() {
		return append(cells, "", "", "")
	}
	return append(cells, fmt.Sprintf("%.2fx", r.ratio()), r.verdict(r.floor), r.verdict(r.goal))
}

func (r *row) figure(c column) string {
	s := r.medians[c]
	text := r.unit.format(s.value)
	if s.clientBound {
		text += clientBoundMark
	}
	if s.longest > 0 {
		text += ", longest " + latency.format(s.longest.Seconds())
	}
	return text
}

func (r *row) compared() bool { return r.medians[ours].value > 0 && r.medians[rival].value > 0 }

// isCost reports whether a lower ratio is better, as for memory, or for weir's time beside its own.
func (r *row) isCost() bool {
	return r.unit == bytesResident || r.unit == shareOfCore || (r.unit != itemsPerSecond && r.reference != nil)
}

// ratio is how many times as fast as its rival weir is, or how many times as costly.
func (r *row) ratio() float64 {
	weir, other := r.medians[ours].value, r.medians[rival].value
	if r.unit == seconds && !r.isCost() {
		return other / weir
	}
	return weir / other
}

func (r *row) verdict(t target) string {
	if t == (target{}) {
		return ""
	}
	weir, other := r.medians[ours], r.medians[rival]
	text, met := fmt.Sprintf("%gx", t.ratio), r.ratio() >= t.ratio
	if r.isCost() {
		text, met = "at most "+text, r.ratio() <= t.ratio
	}
	if t.p99NoWorse {
		text, met = text+", p99 no worse", met && weir.p99 <= other.p99
	}
	if r.unit == latency {
		text, met = fmt.Sprintf("under %g ms", t.seconds*1e3), weir.value < t.seconds
	} else if t.seconds > 0 {
		text, met = fmt.Sprintf("%s, at most %g s", text, t.seconds), met && weir.value <= t.seconds
	}
	return rig.Verdict(text, met)
}
