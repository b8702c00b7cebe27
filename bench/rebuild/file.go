//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/tidwall/redcon"

	"github.com/weir/weir/bench/load"
	"github.com/weir/weir/bench/rig"
)

const batchItems = 1000

func (b bench) fromFile(ctx context.Context, weir *rig.Server) error {
	peer, err := b.pipeIntoRedisBloom(ctx)
	if err != nil {
		return err
	}
	path := filepath.Join(b.dir, "keys.txt")
	err = writeFile(path, b.keys, func(dst []byte, id uint64) []byte { return append(append(dst, load.Item(id)...), '\n') })
	if err != nil {
		return err
	}
	took, err := b.timed(ctx, b.rebuild(ctx, weir, "keys", "--from", path, "--error", "0.01"))
	if err := cmp.Or(err, checkCount(ctx, weir, "keys", b.keys)); err != nil {
		return err
	}
	ratio := peer.Seconds() / took.Seconds()
	b.print(humanize.Comma(int64(b.keys))+" keys from a file", seconds(took),
		seconds(peer)+", `redis-cli --pipe` of `BF.MADD` into RedisBloom", fmt.Sprintf("%.1fx the rate", ratio), rig.Verdict("at least 4x", ratio >= 4))
	return b.lookUpMeanwhile(ctx, weir, b.rebuild(ctx, weir, "keys", "--from", path))
}

// pipeIntoRedisBloom gives the peer its best case: commands encoded beforehand, a reserved filter, and no persistence.
func (b bench) pipeIntoRedisBloom(ctx context.Context) (_ time.Duration, err error) {
	path := filepath.Join(b.dir, "commands")
	err = writeFile(path, b.keys, func(dst []byte, id uint64) []byte {
		if id%batchItems == 0 {
			dst = redcon.AppendArray(dst, 2+int(min(batchItems, b.keys-id)))
			dst = redcon.AppendBulkString(redcon.AppendBulkString(dst, "BF.MADD"), "keys")
		}
		return redcon.AppendBulkString(dst, load.Item(id))
	})
	if err != nil {
		return 0, err
	}
	commands, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer commands.Close()
	peer, err := b.rig.Start(rig.RedisBloom)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, b.rig.Stop(peer), os.Remove(path)) }()
	if err := peer.Do(ctx, "BF.RESERVE", "keys", 0.01, b.keys).Err(); err != nil {
		return 0, err
	}
	pipe := exec.CommandContext(ctx, "redis-cli", "-p", peer.Port(), "--pipe")
	pipe.Stdin = commands
	took, err := b.timed(ctx, pipe)
	return took, cmp.Or(err, checkCount(ctx, peer, "keys", b.keys))
}

func writeFile(path string, ids uint64, appendID func([]byte, uint64) []byte) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(file, 1<<20)
	for id := range ids {
		_, _ = w.Write(appendID(w.AvailableBuffer(), id)) // Flush reports any error
	}
	return errors.Join(w.Flush(), file.Sync(), file.Close())
}

// lookUpMeanwhile sends one lookup at a time, first to the idle server and then during a rebuild.
func (b bench) lookUpMeanwhile(ctx context.Context, weir *rig.Server, rebuild *exec.Cmd) error {
	if err := b.rig.Settle(ctx); err != nil {
		return err
	}
	idle, err := b.sampleLookups(ctx, weir, func() error { time.Sleep(2 * time.Second); return nil })
	if err != nil {
		return err
	}
	busy, err := b.sampleLookups(ctx, weir, func() error { return execute(rebuild) })
	if err != nil {
		return err
	}
	row := func(name string, busy, idle time.Duration) {
		b.print("lookup p99 during a rebuild, "+name, fmt.Sprint(busy.Microseconds(), " µs"),
			fmt.Sprint(idle.Microseconds(), " µs, weir when idle"), fmt.Sprintf("%.1fx the time", busy.Seconds()/idle.Seconds()), "none")
	}
	row("median quarter second", busy[len(busy)/2], idle[len(idle)/2])
	row("worst quarter second", slices.Max(busy), slices.Max(idle))
	return nil
}

// sampleLookups returns, in order of size, the p99 of each quarter second that work takes.
func (b bench) sampleLookups(ctx context.Context, weir *rig.Server, work func() error) (p99s []time.Duration, _ error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	for seed := uint64(0); seed == 0 || len(done) == 0; seed++ {
		result, err := load.Run(ctx, weir.Addr, load.Workload{
			Commands: []load.Command{{Words: "BF.EXISTS keys", Items: 1, Count: b.keys}},
			Pipeline: 1, Connections: 1, Duration: time.Second / 4, Seed: seed,
		})
		if err == nil && result.Ones != result.Items {
			err = fmt.Errorf("%d keys read as absent", result.Items-result.Ones)
		}
		if err != nil {
			return nil, errors.Join(err, <-done)
		}
		p99s = append(p99s, result.P99)
	}
	slices.Sort(p99s)
	return p99s, <-done
}
