package stress

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/testserver"
)

const killBatch = 50

// ledger is one writer's batches. Each goes to a Bloom and a cuckoo filter in one transaction.
type ledger struct {
	writer      int
	acked, sent atomic.Int64
}

func (l *ledger) items(from, to int64) (items []any) {
	for n := from * killBatch; n < to*killBatch; n++ {
		items = append(items, fmt.Sprint(l.writer, ":", n))
	}
	return items
}

func (l *ledger) counted() string { return fmt.Sprint("cuckoo", l.writer) }

func (l *ledger) write(ctx context.Context, client *redis.Client) error {
	next := l.acked.Load() + 1
	items := l.items(next-1, next)
	l.sent.Store(next)
	_, err := client.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.BFMAdd(ctx, "shared", items...)
		tx.CFInsert(ctx, l.counted(), nil, items...)
		return nil
	})
	if err == nil {
		l.acked.Store(next)
	}
	return err
}

// check also learns from the cuckoo filter's count whether the batch in flight took effect.
func (l *ledger) check(t *testing.T, client *redis.Client) {
	info, err := client.CFInfo(t.Context(), l.counted()).Result()
	require.NoError(t, err)
	require.Contains(t, []int64{l.acked.Load() * killBatch, l.sent.Load() * killBatch}, info.NumItemsInserted)
	l.acked.Store(info.NumItemsInserted / killBatch)
	if items := l.items(0, l.acked.Load()); items != nil {
		for _, lookup := range []*redis.BoolSliceCmd{
			client.BFMExists(t.Context(), "shared", items...), client.CFMExists(t.Context(), l.counted(), items...),
		} {
			require.NoError(t, lookup.Err())
			require.NotContains(t, lookup.Val(), false)
		}
	}
}

// rebuild uses the ledgers as its source, read after the job began.
func rebuild(ctx context.Context, client *redis.Client, ledgers []*ledger) error {
	if err := client.Do(ctx, "BF.REBUILD", "shared", "BEGIN", "job").Err(); err != nil {
		return err
	}
	items := []any{"one at least"}
	for _, l := range ledgers {
		items = append(items, l.items(0, l.sent.Load())...)
	}
	if err := client.Do(ctx, append(command("BF.REBUILD", "shared", "ADD", "job", 0), items...)...).Err(); err != nil {
		return err
	}
	return client.Do(ctx, "BF.REBUILD", "shared", "COMMIT", "job", len(items), "FORCE").Err()
}

func TestKill(t *testing.T) {
	const killsPerServer = 10
	for _, mode := range []string{"always", "everysec"} {
		for seed := range uint64(scale(10, 250) / killsPerServer) {
			t.Run(fmt.Sprint(mode, " seed ", seed), func(t *testing.T) {
				t.Parallel()
				killRepeatedly(t, testserver.Weir(t, "--appendfsync", mode), rand.New(rand.NewPCG(seed, 2)), killsPerServer)
			})
		}
	}
}

func killRepeatedly(t *testing.T, server *launch.Server, rng *rand.Rand, kills int) {
	client := dial(t, server.Addr)
	ledgers := make([]*ledger, 4)
	for i := range ledgers {
		ledgers[i] = &ledger{writer: i}
		require.NoError(t, client.CFReserve(t.Context(), ledgers[i].counted(), 1000).Err())
	}
	require.NoError(t, client.BFReserve(t.Context(), "shared", 1e-6, 1000).Err())
	for kill := range kills {
		work := []func(context.Context, *redis.Client) error{
			func(ctx context.Context, client *redis.Client) error { return client.Save(ctx).Err() },
			func(ctx context.Context, client *redis.Client) error { return rebuild(ctx, client, ledgers) },
		}[:kill%3] // also without snapshots, so that there is a log to replay
		for _, l := range ledgers {
			work = append(work, l.write)
		}
		killUnderLoad(t, server, client, work, 1+rng.Int64N(150))
		if kill%3 == 0 {
			killDuringRecovery(t, server, time.Duration(rng.Int64N(int64(40*time.Millisecond))))
		}
		require.NoError(t, server.Restart())
		require.NoError(t, client.Close())
		client = dial(t, server.Addr)
		for _, l := range ledgers {
			l.check(t, client)
		}
	}
}

// killUnderLoad repeats each piece of work on a connection of its own, and kills the server after so many successes.
func killUnderLoad(t *testing.T, server *launch.Server, client *redis.Client, work []func(context.Context, *redis.Client) error, after int64) {
	var workers sync.WaitGroup
	var successes atomic.Int64
	due, now := context.WithCancel(t.Context())
	defer now()
	for _, do := range work {
		workers.Go(func() {
			defer now()
			var err error
			for err = do(t.Context(), client); err == nil; err = do(t.Context(), client) {
				if successes.Add(1) == after {
					now()
				}
			}
			if _, refused := errors.AsType[redis.Error](err); refused || due.Err() == nil {
				t.Error(err)
			}
		})
	}
	<-due.Done()
	server.Kill()
	workers.Wait()
}

func killDuringRecovery(t *testing.T, server *launch.Server, after time.Duration) {
	args := append([]string{"serve", "--port", "0", "--dir", server.Dir}, server.Args...)
	starting := exec.CommandContext(t.Context(), testserver.WeirBinary(t), args...)
	require.NoError(t, starting.Start())
	time.AfterFunc(after, func() { _ = starting.Process.Kill() })
	require.ErrorContains(t, starting.Wait(), "killed")
}
