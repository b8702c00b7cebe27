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
)

func (u unit) format(value float64) string {
	switch {
	case u == bytesResident:
		return fmt.Sprintf("%.0f MB", value/1e6)
	case u == seconds:
		return fmt.Sprintf("%.2f s", value)
	case value < 1e6:
		return fmt.Sprintf("%.0fk/s", value/1e3)
	}
	return fmt.Sprintf("%.2fM/s", value/1e6)
}

const clientBoundMark = "†"

// report prints the rows that were measured.
func report(w io.Writer, machine string, p plan, rows []*row) {
	var table strings.Builder
	for _, r := range rows {
		if r.medians != nil {
			fmt.Fprintf(&table, "| %s |\n", strings.Join(r.cells(), " | "))
		}
	}
	if table.Len() == 0 {
		return
	}
	fmt.Fprintf(w, "%s\nServer and client on a core each, 16-byte items, half of the lookups present, median of %d alternating runs of %s.\n",
		machine, p.runs, p.duration)
	if p.shrink > 1 {
		fmt.Fprintf(w, "Sizes are divided by %d, but the targets are for full sizes.\n", p.shrink)
	}
	fmt.Fprint(w, "\n| work | weir | RedisBloom | baseline | server CPU per item, ns | p99, ms | ratio | floor | goal |\n",
		"|---|--:|--:|--:|--:|--:|--:|---|---|\n", table.String(),
		"\nRates are items per second. CPU and p99 follow the order of the servers; p99 is the wait for a whole pipeline.\n")
	if strings.Contains(table.String(), clientBoundMark) {
		fmt.Fprintln(w, clientBoundMark, "The client was the bottleneck: its core was over 90% busy, and busier than the server's.")
	}
}

func (r *row) cells() []string {
	values := make([]string, 3)
	var cpu, p99 []string
	for i, contender := range r.contenders() {
		s := r.medians[contender]
		values[i] = r.unit.format(s.value)
		if s.clientBound {
			values[i] += clientBoundMark
		}
		if r.unit == itemsPerSecond {
			cpu = append(cpu, fmt.Sprintf("%.0f", s.cpuPerItem))
			p99 = append(p99, fmt.Sprintf("%.2f", s.p99.Seconds()*1e3))
		}
	}
	return []string{
		r.name, values[0], values[1], values[2], strings.Join(cpu, " / "), strings.Join(p99, " / "),
		fmt.Sprintf("%.2fx", r.ratio()), r.verdict(r.floor), r.verdict(r.goal),
	}
}

// ratio is how many times as fast as RedisBloom weir is, or how many times its memory weir takes.
func (r *row) ratio() float64 {
	weir, peer := r.medians[rig.Weir].value, r.medians[rig.RedisBloom].value
	if r.unit == seconds {
		return peer / weir
	}
	return weir / peer
}

func (r *row) verdict(t target) string {
	if t == (target{}) {
		return ""
	}
	weir, peer := r.medians[rig.Weir], r.medians[rig.RedisBloom]
	text, met := fmt.Sprintf("%gx", t.ratio), r.ratio() >= t.ratio
	if r.unit == bytesResident {
		text, met = "at most "+text, r.ratio() <= t.ratio
	}
	if t.p99NoWorse {
		text, met = text+", p99 no worse", met && weir.p99 <= peer.p99
	}
	if t.seconds > 0 {
		text, met = fmt.Sprintf("%s, at most %g s", text, t.seconds), met && weir.value <= t.seconds
	}
	if met {
		return text + ": met"
	}
	return text + ": **missed**"
}
