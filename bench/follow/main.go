//go:build linux

// Command follow measures a filter that follows a table, against the database that it protects.
//
//	go run ./bench/follow
//
// weir has one core. The clients and the database share another.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/bench/load"
	"github.com/weir/weir/bench/rig"
)

const (
	key     = "orders"
	clients = 50
	runTime = 3 * time.Second
)

func main() {
	rig.Main(&cli.Command{
		Name:  "follow",
		Usage: "measure lookups and a bulk load on a followed table",
		Flags: rig.Flags(
			&cli.Uint64Flag{Name: "rows", Usage: "`N` rows in the table", Value: 1_000_000},
			&cli.Uint64Flag{Name: "bulk", Usage: "`N` rows in the bulk load", Value: 5_000_000},
		),
		Action: run,
	})
}

func run(ctx context.Context, cmd *cli.Command) error {
	r, err := rig.New(rig.ConfigFrom(cmd, ""))
	if err != nil {
		return err
	}
	defer r.Close()
	out := rig.TableFrom(cmd)
	fmt.Fprintln(out, r.DescribeMachine())
	for _, kind := range kinds {
		b := bench{rig: r, out: out, rows: cmd.Uint64("rows"), bulk: cmd.Uint64("bulk")}
		if err := b.measure(ctx, kind, cmd.String("dir")); err != nil {
			return fmt.Errorf("%s: %w", kind.name, err)
		}
	}
	return nil
}

type bench struct {
	rig        *rig.Rig
	out        rig.Table
	rows, bulk uint64
	db         *database
	weir       *rig.Server
}

func (b *bench) measure(ctx context.Context, kind kind, dir string) (err error) {
	b.db, err = startDatabase(ctx, kind, dir, b.rows)
	if err != nil {
		return err
	}
	defer b.db.close()
	// The capacity has room for the bulk load, so that no rebuild is timed with it.
	config := fmt.Appendf(nil, "[[filter]]\nkey = %q\nfrom = %q\nfollow = 'orders.id'\ncapacity = %d\n", key, b.db.server.URL, 2*(b.rows+b.bulk))
	path := b.db.server.Scratch("weir.toml")
	if err := os.WriteFile(path, config, 0o600); err != nil {
		return err
	}
	b.weir, err = b.rig.StartWith(rig.Weir, rig.Placement{Args: []string{"--config", path}})
	if err != nil {
		return err
	}
	defer b.rig.Stop(b.weir) //nolint:errcheck // the rig removes its directory in the end
	b.out.Heading(1, kind.name, "weir", "compared with", "target")
	for _, step := range []func(context.Context) error{b.awaitLevel, b.flood, b.latency, b.maybe, b.bulkLoad} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) awaitLevel(ctx context.Context) error {
	client := b.weir.Client()
	defer client.Close()
	for began := time.Now(); time.Since(began) < 10*time.Minute; time.Sleep(5 * time.Millisecond) {
		found, err := client.BFMExists(ctx, key, "a", "b", "c", "d").Result()
		if err != nil || slices.Contains(found, false) {
			return err
		}
	}
	return fmt.Errorf("the filter stays in doubt:\n%s", b.weir.Log())
}

func (b *bench) lookUp(ctx context.Context, key string, from uint64, pipeline int) (load.Result, error) {
	return load.Run(ctx, b.weir.Addr, load.Workload{
		Commands: []load.Command{{Words: "BF.EXISTS " + key, Items: 1, From: from, Count: b.rows}},
		Pipeline: pipeline, Connections: clients, Duration: runTime, Seed: 1,
	})
}

func perSecond(rate float64) string {
	return strings.ReplaceAll(humanize.SIWithDigits(rate, 2, "/s"), " ", "")
}

// flood counts only the ids that weir rejects, and gives the database a core with no client on it.
func (b *bench) flood(ctx context.Context) error {
	single, err := b.db.missRate(ctx, b.rows, 1)
	if err != nil {
		return err
	}
	for _, pipeline := range []int{64, 1000} {
		before := b.db.cpuTime()
		result, err := b.lookUp(ctx, key, b.rows, pipeline)
		if err != nil {
			return err
		}
		share := (b.db.cpuTime() - before).Seconds() / result.Elapsed.Seconds()
		rate := float64(result.Items-result.Ones) / result.Elapsed.Seconds()
		compare := func(name, how string, theirs float64) {
			b.out.Row(1, name, perSecond(rate), fmt.Sprintf("%s, %s: %.1fx", perSecond(theirs), how, rate/theirs), rig.Verdict("20x", rate >= 20*theirs))
		}
		compare(fmt.Sprintf("Absent ids, pipelines of %d", pipeline), "a prepared query each", single)
		if b.db.pipelines {
			pipelined, err := b.db.missRate(ctx, b.rows, pipeline)
			if err != nil {
				return err
			}
			compare("the same", "pipelined as well", pipelined)
		}
		b.out.Row(1, "the database's share of a core meanwhile", fmt.Sprintf("%.1f%%", 100*share), "", rig.Verdict("under 10%", share < 0.1))
	}
	return nil
}

// latency asks from one client without pause, so that each lookup also waits out the gap between fences.
func (b *bench) latency(ctx context.Context) error {
	client := b.weir.Client()
	defer client.Close()
	waits := make([]time.Duration, 1000)
	for i := range waits {
		began := time.Now()
		if err := client.BFExists(ctx, key, load.Item(b.rows+uint64(i))).Err(); err != nil {
			return err
		}
		waits[i] = time.Since(began)
	}
	slices.Sort(waits)
	median, p99 := waits[len(waits)/2], waits[len(waits)*99/100]
	b.out.Row(1, `One "absent", median and p99`, fmt.Sprintf("%.2f and %.2f ms", 1000*median.Seconds(), 1000*p99.Seconds()), "",
		rig.Verdict("a median under 3 ms", median < 3*time.Millisecond))
	return nil
}

func (b *bench) maybe(ctx context.Context) error {
	if err := b.weir.Do(ctx, "COPY", key, "plain").Err(); err != nil {
		return err
	}
	if err := b.rig.Settle(ctx); err != nil {
		return err
	}
	followed, errFollowed := b.lookUp(ctx, key, 0, 64)
	plain, errPlain := b.lookUp(ctx, "plain", 0, 64)
	if err := cmp.Or(errFollowed, errPlain); err != nil {
		return err
	}
	if followed.Ones != followed.Items {
		return fmt.Errorf("%d rows read as absent", followed.Items-followed.Ones)
	}
	ours, theirs := float64(followed.Items)/followed.Elapsed.Seconds(), float64(plain.Items)/plain.Elapsed.Seconds()
	b.out.Row(1, "Ids that exist, pipelines of 64", perSecond(ours), fmt.Sprintf("%s, a plain filter: %.2fx", perSecond(theirs), ours/theirs),
		rig.Verdict("within 10%", ours >= 0.9*theirs))
	return nil
}

func (b *bench) bulkLoad(ctx context.Context) error {
	weirBefore, errBefore := rig.CPUTime(b.weir.PID())
	decodingBefore, began := b.db.decodingTime(ctx), time.Now()
	if _, err := b.db.ExecContext(ctx, fmt.Sprintf(b.db.bulkLoad, b.bulk)); err != nil {
		return err
	}
	loading := time.Since(began)
	if err := b.awaitLevel(ctx); err != nil {
		return err
	}
	behind := time.Since(began) - loading
	weirAfter, errAfter := rig.CPUTime(b.weir.PID())
	ours, theirs, what := weirAfter-weirBefore, b.db.decodingTime(ctx)-decodingBefore, "its decoding"
	if theirs == 0 {
		theirs, what = loading, "the load itself, as its log needs no decoding"
	}
	b.out.Row(1, fmt.Sprintf("CPU time for a bulk load of %s rows", humanize.Comma(int64(b.bulk))), fmt.Sprintf("%.1f s", ours.Seconds()),
		fmt.Sprintf("%.1f s, %s", theirs.Seconds(), what), rig.Verdict("less", ours < theirs))
	b.out.Row(1, `"Maybe" after that commit, for`, fmt.Sprintf("%.1f s", behind.Seconds()), fmt.Sprintf("%.1f s, the load", loading.Seconds()), "")
	return cmp.Or(errBefore, errAfter)
}
