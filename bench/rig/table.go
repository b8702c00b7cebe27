package rig

import (
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v3"
)

// NoTargetsFlag returns the flag that [TableFrom] reads.
func NoTargetsFlag() cli.Flag {
	return &cli.BoolFlag{Name: "no-targets", Usage: "print only the figures, for the docs"}
}

// Table prints Markdown rows.
type Table struct {
	io.Writer
	NoTargets bool
}

// TableFrom returns the table that a command was asked for.
func TableFrom(cmd *cli.Command) Table { return Table{cmd.Writer, cmd.Bool("no-targets")} }

// Row prints cells, of which the given number at the end are about targets.
func (t Table) Row(targets int, cells ...string) {
	if t.NoTargets {
		cells = cells[:len(cells)-targets]
	}
	fmt.Fprintf(t, "| %s |\n", strings.Join(cells, " | "))
}

// Heading starts a table, whose first column has the rows' names. Its arguments are Row's.
func (t Table) Heading(targets int, names ...string) {
	fmt.Fprintln(t)
	t.Row(targets, names...)
	if t.NoTargets {
		names = names[:len(names)-targets]
	}
	fmt.Fprintln(t, "|---|"+strings.Repeat("--:|", len(names)-1))
}

// Judged returns a figure, and after it the verdict on its target.
func (t Table) Judged(figure, target string, met bool) string {
	if t.NoTargets {
		return figure
	}
	return figure + ", " + Verdict(target, met)
}
