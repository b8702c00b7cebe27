//go:build linux

package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir/bench/load"
	"github.com/weir/weir/bench/rig"
)

const toolKey = "tool"

// execute returns a program's output, and quotes its complaints.
func execute(ctx context.Context, program string, args ...string) ([]byte, error) {
	return outputOf(exec.CommandContext(ctx, program, args...))
}

func outputOf(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %.1000s", filepath.Base(cmd.Path), err, &stderr)
	}
	return output, nil
}

// timeWeir runs a subcommand, from the start of its process to the end.
func (s *subject) timeWeir(ctx context.Context, args ...string) (sample, error) {
	start := time.Now()
	_, err := execute(ctx, s.Program, args...)
	return sample{value: time.Since(start).Seconds()}, err
}

// timeNewFilter times a subcommand that must leave the server with a new filter of the ids below items.
func (s *subject) timeNewFilter(ctx context.Context, items uint64, args ...string) (sample, error) {
	if err := errors.Join(s.drop(ctx, toolKey), s.rig.Settle(ctx)); err != nil {
		return sample{}, err
	}
	measured, err := s.timeWeir(ctx, append(args, "--url", s.URL)...)
	if err != nil {
		return sample{}, err
	}
	asked := filter{key: toolKey}.command("BF.MEXISTS", fillBatch, 0, items)
	return measured, s.requirePresent(ctx, bulk.workload(10*time.Millisecond, asked))
}

// sparse is the capacity of a filter that holds a hundredth as many items, which reach all its pages.
type sparse uint64

func (c sparse) held() uint64 { return max(wholeBatches(uint64(c)/100), fillBatch) }

func (c sparse) filter() filter {
	return filter{family: "BF", key: toolKey, items: uint64(c), reserved: true}
}

func (c sparse) prepare(ctx context.Context, s *subject) error {
	return s.fill(ctx, c.filter(), c.held())
}

type backingUp struct{ sparse }

func (b backingUp) prepare(ctx context.Context, s *subject) error {
	return errors.Join(b.sparse.prepare(ctx, s), s.Do(ctx, "SAVE").Err())
}

func (backingUp) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	if err := os.RemoveAll(s.Scratch("backup")); err != nil {
		return sample{}, err
	}
	return s.timeWeir(ctx, "backup", s.Scratch("backup"), "--url", s.URL)
}

type restoring struct{ backup backingUp }

func (r restoring) prepare(ctx context.Context, s *subject) error {
	return errors.Join(r.backup.prepare(ctx, s), warmUp(ctx, r.backup, s))
}

func (restoring) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	measured, err := s.timeWeir(ctx, "restore", s.Scratch("backup"), "--dir", s.Scratch("restored"))
	return measured, errors.Join(err, os.RemoveAll(s.Scratch("restored")))
}

type migrating struct{ sparse }

func (m migrating) prepare(ctx context.Context, s *subject) error {
	contender := rig.RedisBloom
	if s.otherWeir != "" {
		contender = rig.Weir
	}
	if err := s.startSource(contender); err != nil {
		return err
	}
	f := m.filter()
	f.imported = true
	return s.source.fill(ctx, f, m.held())
}

func (m migrating) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	return s.timeNewFilter(ctx, m.held(), "migrate", "--from", s.source.URL)
}

// export is a kind of file that holds keys. Its name's extension chooses the compression.
type export struct {
	name, column          string
	header, before, after string // the last two enclose each key
}

var lines = export{name: "keys.txt", after: "\n"}

func (e export) write(path string, keys uint64) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var sink io.WriteCloser = file
	switch filepath.Ext(path) {
	case ".gz":
		sink, err = gzip.NewWriterLevel(file, gzip.BestSpeed)
	case ".zst":
		sink, err = zstd.NewWriter(file)
	}
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(sink, 1<<20)
	_, _ = w.WriteString(e.header) // Flush reports any error
	for id := range keys {
		_, _ = w.Write(append(append(append(w.AvailableBuffer(), e.before...), load.Item(id)...), e.after...))
	}
	return errors.Join(w.Flush(), file.Sync(), sink.Close())
}

// fromFile rebuilds from an export, which weir opens or a command prints.
type fromFile struct {
	export export
	keys   uint64
	exec   bool
}

func (f fromFile) prepare(_ context.Context, s *subject) error {
	return f.export.write(s.Scratch(f.export.name), f.keys)
}

func (f fromFile) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	path := s.Scratch(f.export.name)
	args := []string{"rebuild", toolKey, "--from", path}
	if f.exec {
		args = []string{"rebuild", toolKey, "--exec", fmt.Sprintf("cat %q", path), "--settle", "0s"}
	}
	if f.export.column != "" {
		args = append(args, "--column", f.export.column)
	}
	return s.timeNewFilter(ctx, f.keys, args...)
}

// fromSet rebuilds from the members of a Redis set.
type fromSet struct{ keys uint64 }

func (f fromSet) prepare(ctx context.Context, s *subject) error {
	err := s.startSource(rig.Redis)
	for id := uint64(0); id < f.keys && err == nil; {
		args := []any{"SADD", toolKey}
		for ; id < f.keys && len(args) < 50_000; id++ {
			args = append(args, load.Item(id))
		}
		err = s.source.Do(ctx, args...).Err()
	}
	return err
}

func (f fromSet) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	return s.timeNewFilter(ctx, f.keys, "rebuild", toolKey, "--from", s.source.URL, "--set", toolKey, "--settle", "0s")
}
