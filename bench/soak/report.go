//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// row is what came of a scenario.
type row struct {
	title string
	usage
	notes  []string
	rising bool // though it was meant to level off
	err    error
}

func (r row) faults() (faults []string) {
	if r.err != nil {
		faults = append(faults, "failed: "+strings.Join(strings.Fields(strings.ReplaceAll(r.err.Error(), "|", `\|`)), " "))
	}
	if r.resident > r.residentBound() {
		faults = append(faults, "missed memory")
	}
	if r.disk > r.diskBound() {
		faults = append(faults, "missed disk")
	}
	if r.rising {
		faults = append(faults, "did not level off")
	}
	return faults
}

func megabytes(size int64) string { return humanize.Comma((size+5e5)/1e6) + " MB" }

func report(w io.Writer, rows []row) {
	fmt.Fprintln(w, "| scenario | filters | resident | bound | disk | bound | result | notes |")
	fmt.Fprintln(w, "|---|--:|--:|--:|--:|--:|---|---|")
	for _, r := range rows {
		result := "met"
		if faults := r.faults(); len(faults) > 0 {
			result = "**" + strings.Join(faults, ", ") + "**"
		}
		sizes := []string{megabytes(r.filters), megabytes(r.resident), megabytes(r.residentBound()), megabytes(r.disk), megabytes(r.diskBound())}
		fmt.Fprintf(w, "| %s |\n", strings.Join(slices.Concat([]string{r.title}, sizes, []string{result, strings.Join(r.notes, "; ")}), " | "))
	}
	fmt.Fprint(w, `
Figures are peaks, except after FLUSHALL. "Filters" is INFO's used_memory, which includes a rebuild's second filter.
Resident memory is bound by that + 15% + 150 MB, and disk by three times that + 512 MB.
Items are looked up before a kill -9, and again after the restart.
`)
}
