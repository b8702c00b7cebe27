package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/weir/weir/source"
)

// rebuildDisplay shows a progress bar on a terminal. Elsewhere it only names the transactions that a source waits for.
type rebuildDisplay struct {
	out        io.Writer
	isTerminal bool
	phase      string
	bar        *progressbar.ProgressBar // the phase's
}

func newRebuildDisplay(out io.Writer) *rebuildDisplay {
	file, isFile := out.(*os.File)
	return &rebuildDisplay{out: out, isTerminal: isFile && term.IsTerminal(int(file.Fd()))}
}

func (d *rebuildDisplay) show(p source.Progress) {
	if p.Phase != d.phase {
		d.enter(p)
	}
	if d.bar != nil && p.TotalBytes > 0 {
		_ = d.bar.Set64(min(p.Bytes, p.TotalBytes-1)) // a full bar would vanish
	} else if d.bar != nil {
		_ = d.bar.Set64(p.Items)
	}
}

const phaseBuilding = "building"

func (d *rebuildDisplay) committing() { d.show(source.Progress{Phase: phaseBuilding}) }

func (d *rebuildDisplay) enter(p source.Progress) {
	d.close()
	d.phase = p.Phase
	total, options := int64(-1), []progressbar.Option{
		progressbar.OptionSetWriter(d.out), progressbar.OptionSetDescription(p.Phase), progressbar.OptionClearOnFinish(),
		progressbar.OptionThrottle(100 * time.Millisecond), progressbar.OptionSetRenderBlankState(true),
	}
	switch {
	case p.Phase == source.PhaseSettling, p.Phase == phaseBuilding:
	case p.Phase != source.PhaseReading:
		fmt.Fprintln(d.out, escapeControls(p.Phase)) // it names database users
		return
	case p.TotalBytes > 0:
		total, options = p.TotalBytes, append(options, progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true))
	default:
		options = append(options, progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("items"))
	}
	if d.isTerminal {
		d.bar = progressbar.NewOptions64(total, options...)
	}
}

func (d *rebuildDisplay) close() {
	if d.bar != nil {
		_ = d.bar.Finish() // nothing depends on the display
		d.bar = nil
	}
}

// summarize describes a rebuild that succeeded, with what the server will say of the new filter.
func (j *remoteJob) summarize(ctx context.Context, read source.Summary, took time.Duration) string {
	facts := []string{humanize.Comma(read.Items) + " items"}
	if size, err := j.client.MemoryUsage(ctx, j.key).Result(); err == nil {
		facts = append(facts, humanize.IBytes(uint64(size)))
	}
	status, statusErr := j.status(ctx)
	if rate, err := redis.NewCmdResult(status["error-rate"], statusErr).Float64(); err == nil {
		facts = append(facts, fmt.Sprintf("error rate %.3g", rate))
	}
	if status["fold"] == int64(1) {
		facts = append(facts, "folded")
	}
	text := fmt.Sprintf("rebuilt %q: %s, in %v", j.key, strings.Join(facts, ", "), took.Round(time.Millisecond))
	if missed := replyAs[int64](status["last-missed"]); missed > 0 {
		text += "\nitems that the old filter lacked: " + humanize.Comma(missed)
	}
	if read.Nulls > 0 {
		text += "\nnull or empty values skipped: " + humanize.Comma(read.Nulls)
	}
	if read.ExtraForms > 0 {
		text += "\nitems that are further forms of a key: " + humanize.Comma(read.ExtraForms)
	}
	return text
}
