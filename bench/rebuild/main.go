//go:build linux

// Command rebuild times "weir rebuild" from a file and from SQL, measures
// lookups meanwhile, and prints a Markdown table against weir's targets.
//
//	go run ./bench/rebuild --redisbloom /path/to/redisbloom.so
//
// Each server has one core. The clients, and the databases, share another.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/weir/weir/bench/rig"
	"github.com/weir/weir/internal/testing/launch"
)

func main() {
	rig.Main(&cli.Command{
		Name:  "rebuild",
		Usage: "time rebuilds against RedisBloom and the databases' own clients",
		Flags: rig.Flags(
			&cli.Uint64Flag{Name: "keys", Usage: "`N` keys in the file", Value: 100_000_000},
			&cli.Uint64Flag{Name: "rows", Usage: "`N` rows in each table", DefaultText: "a tenth of --keys"},
		),
		Action: run,
	})
}

type bench struct {
	rig        *rig.Rig
	dir        string
	program    string // weir
	keys, rows uint64
	out        rig.Table
}

func run(ctx context.Context, cmd *cli.Command) (err error) {
	b := bench{keys: cmd.Uint64("keys"), rows: cmd.Uint64("keys") / 10, out: rig.TableFrom(cmd)}
	if cmd.IsSet("rows") {
		b.rows = cmd.Uint64("rows")
	}
	if b.keys < batchItems || b.keys >= 1<<32 || b.rows == 0 {
		return errors.New("--keys must be from 1000 to 2^32-1, and --rows above 0")
	}
	if b.dir, err = os.MkdirTemp(cmd.String("dir"), "weir-rebuild-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()
	b.program = filepath.Join(b.dir, "weir")
	if err := launch.Build(launch.WeirPackage, b.program); err != nil {
		return err
	}
	b.rig, err = rig.New(rig.ConfigFrom(cmd, b.program))
	if err != nil {
		return err
	}
	defer b.rig.Close()
	return b.measure(ctx, cmd.String("dir"))
}

func (b bench) measure(ctx context.Context, tempDir string) error {
	machine, err := b.rig.Describe(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(b.out, machine)
	b.out.Heading(1, "measurement", "weir", "compared with", "ratio", "target")
	weir, err := b.rig.Start(rig.Weir)
	if err != nil {
		return err
	}
	if err := b.fromFile(ctx, weir); err != nil {
		return err
	}
	for _, db := range databases() {
		if err := b.fromDatabase(ctx, weir, db, tempDir); err != nil {
			return fmt.Errorf("%s: %w", db.name, err)
		}
	}
	return nil
}

// print writes a row, whose last cell is about its target.
func (b bench) print(cells ...string) { b.out.Row(1, cells...) }

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

func (b bench) rebuild(ctx context.Context, weir *rig.Server, key string, flags ...string) *exec.Cmd {
	return exec.CommandContext(ctx, b.program, append([]string{"rebuild", key, "--url", weir.URL}, flags...)...)
}

// timed runs a command once the servers are quiet.
func (b bench) timed(ctx context.Context, cmd *exec.Cmd) (time.Duration, error) {
	if err := b.rig.Settle(ctx); err != nil {
		return 0, err
	}
	began := time.Now()
	err := execute(cmd)
	return time.Since(began), err
}

// execute sends a command's output to /dev/null, and quotes its complaints.
func execute(cmd *exec.Cmd) error {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w: %.1000s", filepath.Base(cmd.Path), err, &stderr)
	}
	return nil
}

// checkCount fails unless a filter took nearly all the items. Some look present already.
func checkCount(ctx context.Context, server *rig.Server, key string, items uint64) error {
	count, err := server.Do(ctx, "BF.CARD", key).Uint64()
	if err == nil && (count > items || count < items*98/100) {
		err = fmt.Errorf("%s holds %d of %d items", server.Contender, count, items)
	}
	return err
}
