package rig

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v3"
)

// Main runs a benchmark's command until it ends or is interrupted.
func Main(cmd *cli.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// weir is built as for a release, without cgo, which puts Pebble's memtables on the Go heap.
	err := os.Setenv("CGO_ENABLED", cmp.Or(os.Getenv("CGO_ENABLED"), "0"))
	if err == nil {
		err = cmd.Run(ctx, os.Args)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// Verdict reports on a target, in Markdown.
func Verdict(target string, met bool) string {
	if met {
		return target + ": met"
	}
	return target + ": **missed**"
}
