package main

import (
	"context"
	"runtime"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
)

// A million requests would spend minutes in system calls, so in the floods
// every strategy's concurrent lookups share packets, as pipelining clients
// have them do. Each is still its own command or query.

// merger returns a function that hands its argument to send, along with those of concurrent calls.
func merger[T any](send func([]T) error) func(T) error {
	type call struct {
		item T
		done chan error
	}
	calls := make(chan call, readers)
	go func() {
		for first := range calls {
			runtime.Gosched() // let the other readers catch up
			batch := []call{first}
			for len(calls) > 0 {
				batch = append(batch, <-calls)
			}
			items := make([]T, len(batch))
			for i, c := range batch {
				items[i] = c.item
			}
			err := send(items)
			for _, c := range batch {
				c.done <- err
			}
		}
	}()
	return func(item T) error {
		done := make(chan error, 1)
		calls <- call{item, done}
		return <-done
	}
}

func (s *service) mergeQueries(ctx context.Context) {
	direct := s.send
	merged := merger(func(queries [][]*pgx.QueuedQuery) error { return direct(ctx, slices.Concat(queries...)...) })
	s.send = func(_ context.Context, queries ...*pgx.QueuedQuery) error { return merged(queries) }
}

func mergeLookups(ctx context.Context, client *redis.Client) {
	direct := redis.NewClient(&redis.Options{Addr: client.Options().Addr})
	client.AddHook(lookupMerger(merger(func(pipelines [][]redis.Cmder) error {
		pipe := direct.Pipeline()
		_ = pipe.BatchProcess(ctx, slices.Concat(pipelines...)...) // this only queues them
		_, _ = pipe.Exec(ctx)                                      // each command has its own error
		return nil
	})))
}

// lookupMerger is a go-redis hook.
type lookupMerger func([]redis.Cmder) error

func (lookupMerger) DialHook(next redis.DialHook) redis.DialHook { return next }

func (m lookupMerger) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	merged := m.ProcessPipelineHook(func(ctx context.Context, cmds []redis.Cmder) error { return next(ctx, cmds[0]) })
	return func(ctx context.Context, cmd redis.Cmder) error { return merged(ctx, []redis.Cmder{cmd}) }
}

func (m lookupMerger) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if len(cmds) > 1 || !slices.Contains([]string{"get", "hmget", "bf.mexists", "guard.check"}, cmds[0].Name()) {
			return next(ctx, cmds)
		}
		if err := m(cmds); err != nil {
			return err
		}
		return cmds[0].Err()
	}
}
