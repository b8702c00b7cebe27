package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/filter"
)

func sizeCommand() *cli.Command {
	return &cli.Command{
		Name:         "size",
		Usage:        "print the memory that each kind of filter would need",
		Description:  "Examples:\n   weir size --items 100M --error 0.1%\n   weir size --items 1M --error 0.1% --window 1h",
		ArgValidator: onlyFlags,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "items", Required: true, Usage: "`NUMBER` of items, such as 100M, 1e8 or 100,000,000", Sources: env("items")},
			textFlag("error", "0.01", "`RATE` of false positives, such as 0.001 or 0.1%"),
			textFlag("window", "", "`TIME` for which to keep each item, such as 3600 or 1h; --items then counts those of one window"),
		},
		Action: func(_ context.Context, cmd *cli.Command) error {
			items, err := parseItemCount(cmd.String("items"))
			if err != nil {
				return fmt.Errorf("--items: %w", err)
			}
			rate, err := parseRate(cmd.String("error"))
			if err != nil {
				return fmt.Errorf("--error: %w", err)
			}
			window, err := parseWindow(cmd.String("window"))
			if err != nil {
				return fmt.Errorf("--window: %w", err)
			}
			return printSizes(cmd.Root().Writer, items, rate, window)
		},
	}
}

// Commas must come every three digits, so that 1,5M is not taken for 15M.
var itemCount = regexp.MustCompile(`^(\d{1,3}(?:[,_]\d{3})+|\d*\.?\d+)(?:(e\+?\d+)| ?([kmbgt]))?$`)

func parseItemCount(text string) (uint64, error) {
	if parts := itemCount.FindStringSubmatch(strings.ToLower(text)); parts != nil {
		digits := strings.NewReplacer(",", "", "_", "").Replace(parts[1])
		exponent := parts[2] + map[string]string{"k": "e3", "m": "e6", "b": "e9", "g": "e9", "t": "e12"}[parts[3]]
		if n, err := strconv.ParseFloat(digits+exponent, 64); err == nil && n >= 1 && n <= 1e15 && n == math.Trunc(n) {
			return uint64(n), nil
		}
	}
	return 0, fmt.Errorf("%.64q is not a whole number from 1 to 1e15, such as 100M, 1e8 or 100,000,000", text)
}

func parseRate(text string) (float64, error) {
	number, isPercent := strings.CutSuffix(text, "%")
	if isPercent {
		number += "e-2" // dividing would make 0.07% into 0.0007000000000000001
	}
	rate, err := strconv.ParseFloat(number, 64)
	if err != nil || !(rate > 0 && rate < 1) {
		return 0, fmt.Errorf("%.64q is not a rate between 0 and 1, such as 0.001 or 0.1%%", text)
	}
	return rate, nil
}

// parseWindow reads seconds or a duration. No text means no window.
func parseWindow(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	window, err := time.ParseDuration(text)
	if err != nil {
		window, err = time.ParseDuration(text + "s")
	}
	if err != nil || window < time.Second || window > bloom.MaxWindow || window%time.Second != 0 {
		return 0, fmt.Errorf("%.64q is not a whole number of seconds up to ten years, such as 3600 or 1h", text)
	}
	return window, nil
}

type sizeRow struct {
	kind, command string
	settings      filter.Settings
}

func sizeRows(items uint64, rate float64, window time.Duration) []sizeRow {
	const loosestRate, leastCuckooCapacity = 0.25, 4 // as in the commands
	rate, slots := min(rate, loosestRate), max(items, leastCuckooCapacity)
	bf, cf := fmt.Sprint("BF.RESERVE key ", rate, " ", items), fmt.Sprint("CF.RESERVE key ", slots, " ERROR ", rate)
	if window != 0 {
		settings := filter.Settings{Kind: filter.Bloom, Capacity: items, ErrorRate: rate, Expansion: 2, Window: window}
		return []sizeRow{{"bloom, window", fmt.Sprint(bf, " WINDOW ", int64(window/time.Second)), settings}}
	}
	return []sizeRow{
		{"bloom", bf, filter.Settings{Kind: filter.Bloom, Capacity: items, ErrorRate: rate, Expansion: 2}},
		{"bloom, fixed size", bf + " NONSCALING", filter.Settings{Kind: filter.Bloom, Capacity: items, ErrorRate: rate}},
		{"cuckoo", cf, filter.Settings{Kind: filter.Cuckoo, Capacity: slots, ErrorRate: rate, Expansion: cuckoo.DefaultExpansion}},
		{"cuckoo, fixed size", cf + " EXPANSION 0", filter.Settings{Kind: filter.Cuckoo, Capacity: slots, ErrorRate: rate}},
		{"cuckoo, 32-bit default", fmt.Sprint("CF.RESERVE key ", slots), filter.Settings{Kind: filter.Cuckoo, Capacity: slots}},
	}
}

func printSizes(out io.Writer, items uint64, rate float64, window time.Duration) error {
	rows := sizeRows(items, rate, window)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KIND\tMEMORY\tBYTES\tBITS/ITEM\tCREATE WITH")
	var refusals []error
	for _, row := range rows {
		size, err := row.settings.Size()
		if err != nil {
			refusals = append(refusals, fmt.Errorf("%s: %w", row.kind, err))
			fmt.Fprintf(table, "%s\t-\t-\t-\t(%v)\n", row.kind, err)
			continue
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%.2f\t%s\n",
			row.kind, humanize.IBytes(size), humanize.Comma(int64(size)), 8*float64(size)/float64(items), row.command)
	}
	if len(refusals) == len(rows) {
		return errors.Join(append([]error{errors.New("no filter can be that large or that exact")}, refusals...)...)
	}
	return table.Flush()
}
