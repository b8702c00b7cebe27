package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/protocol/command"
)

// printStatusJSON writes an array with a filter on each line.
func printStatusJSON(out io.Writer, rows []*statusRow) error {
	buffer := bufio.NewWriter(out)
	separator := ""
	fmt.Fprint(buffer, "[")
	for _, row := range rows {
		line, err := json.Marshal(row)
		if err != nil {
			return err
		}
		fmt.Fprintf(buffer, "%s\n%s", separator, escapeControls(string(line)))
		separator = ","
	}
	fmt.Fprintln(buffer, "\n]")
	return buffer.Flush()
}

var flagAdvice = [command.ProblemCount]string{
	command.Outgrown:       "holds more items than it was created for, so lookups are slower. Rebuild it, unless it has a window.",
	command.Full:           "cannot grow, so adds fail or soon will. Rebuild it with a larger capacity.",
	command.Unbuilt:        `answers "maybe" to everything until a rebuild completes.`,
	command.HalfLoaded:     "lacks part of its dump, so lookups fail. Finish loading it, or delete it.",
	command.RebuildFailing: "its last rebuild failed, so it keeps its old contents.",
	command.RebuildOverdue: "its scheduled rebuild is more than an hour late. Check the server's log.",
	command.MissedItems:    "its last rebuild found items that the filter lacked. Look for a writer that skips its adds.",
	command.SourcesDiffer:  "the members of the group declare different sources for it. Give them all the same file.",
	command.InDoubt:        `may lack rows of the table that it follows, so it answers "maybe" to everything.`,
}

// statusPageRows are aligned together, as a tabwriter holds every cell until it is flushed.
const statusPageRows = 1000

func printStatusTable(out io.Writer, rows []*statusRow) error {
	if len(rows) == 0 {
		_, err := fmt.Fprintln(out, "No filters.")
		return err
	}
	buffer := bufio.NewWriter(out)
	table := tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0)
	for page := range slices.Chunk(rows, statusPageRows) {
		fmt.Fprintln(table, "DB\tNAME\tKIND\tITEMS\tCAPACITY\tMEMORY\tERROR\tESTIMATED\tREJECTED\tLAST REBUILD\tFLAGS")
		for _, row := range page {
			fmt.Fprintln(table, strings.Join(row.cells(), "\t"))
		}
		if err := table.Flush(); err != nil {
			return err
		}
	}
	gap := "\n"
	for problem, advice := range flagAdvice {
		flag := command.Problem(problem).String()
		if slices.ContainsFunc(rows, func(row *statusRow) bool { return slices.Contains(row.Flags, flag) }) {
			fmt.Fprintf(buffer, "%s%s: %s\n", gap, flag, advice)
			gap = ""
		}
	}
	for _, row := range rows {
		if row.Doubt != "" {
			fmt.Fprintf(buffer, "  %s in database %d: %s: %s\n", row.shortName(), row.DB, escapeControls(row.Doubt), escapeControls(row.DoubtDetail))
		}
		if row.RebuildError != "" {
			fmt.Fprintf(buffer, "  %s in database %d: %q\n", row.shortName(), row.DB, row.RebuildError)
		}
	}
	return buffer.Flush()
}

func (row *statusRow) cells() []string {
	kind, rebuild, flags := row.Kind, "never", "-"
	if row.Fold {
		kind += ",fold"
	}
	if row.WindowSeconds > 0 {
		kind, rebuild = kind+windowNote(row.WindowSeconds), "-"
	}
	if row.Followed {
		kind += ",follow"
	}
	if row.LastRebuild != nil {
		rebuild = humanize.Time(*row.LastRebuild)
	}
	if row.Rebuilding {
		rebuild += " (running: " + humanize.Comma(row.RebuildItems) + " items)"
	}
	if len(row.Flags) > 0 {
		flags = strings.Join(row.Flags, ",")
	}
	return []string{
		strconv.Itoa(row.DB), row.shortName(), kind, humanize.Comma(row.Items), humanize.Comma(row.Capacity),
		humanize.IBytes(uint64(row.Memory)), asPercent(row.ErrorRate), asPercent(&row.EstimatedErrorRate), asPercent(row.RejectedShare),
		rebuild, flags,
	}
}

// windowNote follows the kind of a filter that has a window.
func windowNote(seconds int64) string {
	if seconds == 0 {
		return ""
	}
	return fmt.Sprintf(",window=%ds", seconds)
}

// shortName keeps one long name from widening every line.
func (row *statusRow) shortName() string {
	name := command.DisplayName(row.key)
	if short := fmt.Sprintf("%.100s", name); short != name {
		return short + "..."
	}
	return name
}

func asPercent(share *float64) string {
	switch {
	case share == nil:
		return "-"
	case 0 < *share && *share < 1e-12: // a nearly empty filter's estimate
		return "~0%"
	}
	return strconv.FormatFloat(100**share, 'g', 3, 64) + "%"
}
