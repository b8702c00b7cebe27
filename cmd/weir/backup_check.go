package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/persist"
)

func checkCommand() *cli.Command {
	return &cli.Command{
		Name:  "check",
		Usage: "try the declared filters' sources, or verify a stopped server's data",
		Description: `Changes nothing, and exits with 0 if all is well.

With --config or --follow, it tries each source, and prints the SQL or setting that is missing.
With --dir, it lists the filters or names the damage. That needs as much memory as the server does.

Examples:
   weir check --config weir.toml
   weir check --from postgres://weir@db/shop --follow orders.id
   weir check --dir weir-data`,
		ArgValidator: onlyFlags,
		Flags:        append(declarationFlags(), textFlag("dir", "", "`DIRECTORY` of the data")),
		Action:       runCheck,
	}
}

// runCheck goes by the command line first, as a server's environment may set both WEIR_DIR and WEIR_CONFIG.
func runCheck(ctx context.Context, cmd *cli.Command) error {
	isTyped := func(flag string) bool {
		return slices.ContainsFunc(cmd.Root().Args().Slice(), func(arg string) bool {
			name, _, _ := strings.Cut(arg, "=")
			return name == "--"+flag || name == "-"+flag
		})
	}
	if isTyped("config") || isTyped("follow") || cmd.String("dir") == "" {
		filters, err := declaredFilters(cmd)
		if err == nil && len(filters) == 0 {
			err = usageError(ctx, cmd, errors.New("nothing to check: give --config with a filter in it, --follow or --dir"), true)
		}
		if err == nil {
			err = checkDeclared(ctx, cmd.Root().Writer, filters)
		}
		if err != nil || !isTyped("dir") {
			return err
		}
	}
	report, err := persist.Check(ctx, storageOptions(cmd))
	if err != nil {
		return err
	}
	defer report.Keyspace.Close()
	return printCheck(cmd.Root().Writer, cmd.String("dir"), report)
}

func printCheck(out io.Writer, dir string, report persist.Report) error {
	var filters []*filter.Filter // they stay valid, as nothing writes to this keyspace
	report.Keyspace.Each(func(_ filter.View, f *filter.Filter) { filters = append(filters, f) })
	slices.SortFunc(filters, func(a, b *filter.Filter) int {
		return cmp.Or(cmp.Compare(a.Key().DB, b.Key().DB), cmp.Compare(a.Key().Name, b.Key().Name))
	})
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(filters) > 0 {
		fmt.Fprintln(table, "DB\tKEY\tKIND\tSTATE\tITEMS\tMEMORY")
	}
	for _, f := range filters {
		fmt.Fprintf(table, "%d\t%q\t%s\t%s\t%d\t%s\n", f.Key().DB, f.Key().Name, f.Kind().String()+windowNote(int64(f.Window().Seconds())), f.State(), f.Count(), humanize.IBytes(uint64(f.Memory())))
	}
	fmt.Fprintf(table, "%s: no damage found; filters: %d, log position: %d, on disk: %s\n",
		dir, len(filters), report.LastIndex, humanize.IBytes(uint64(report.DiskSize)))
	if report.Member {
		fmt.Fprintln(table, "this is a member of a group: its filters are shown as they were at its last snapshot, without the writes since")
	}
	if report.GroupIndex > 0 {
		fmt.Fprintf(table, "its copy of the group's log ends at entry %d\n", report.GroupIndex)
	}
	switch {
	case report.MayHaveLostWrites:
		fmt.Fprintln(table, "the last run deferred its fsyncs and did not stop cleanly, so a power cut may have taken its last second of writes")
	case !report.StoppedCleanly:
		fmt.Fprintln(table, "the last run did not stop cleanly, so there is no record of its files to compare them with")
	}
	return table.Flush()
}
