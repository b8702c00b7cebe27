package guard

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// recheckInterval is how often we try a server that is down, repeat a failed
// refresh, and ask weir for the length of its leases.
const recheckInterval = time.Second

var errDown = errors.New("down a moment ago")

// breaker is a client behind a circuit breaker. While its server is down, one
// call a second tries the server again, and the others fail at once.
type breaker struct {
	client  redis.UniversalClient
	timeout time.Duration
	logger  *slog.Logger
	// keyErrors are the prefixes of errors that concern one key, and so do not count as an outage.
	keyErrors []string
	retryAt   atomic.Pointer[time.Time] // nil while the server is up
}

func newBreaker(client redis.UniversalClient, name string, config Config, keyErrors ...string) *breaker {
	return &breaker{
		client: client, timeout: config.Timeout, logger: config.Logger.With("service", name),
		keyErrors: append([]string{"WRONGTYPE"}, keyErrors...),
	}
}

// send runs a pipeline. Its replies may be read only if send returns nil.
func (b *breaker) send(ctx context.Context, queue func(redis.Pipeliner)) error {
	pipe := b.client.Pipeline()
	queue(pipe)
	return b.call(ctx, func(ctx context.Context) error { return b.exec(ctx, pipe) })
}

// call runs work on a goroutine of its own, as go-redis does not watch a
// context while it reads. The work outlives ctx, or callers with deadlines
// shorter than the timeout would never learn that the server is down.
func (b *breaker) call(ctx context.Context, work func(context.Context) error) error {
	if !b.allow() {
		return errDown
	}
	outcome := make(chan error, 1)
	finish := func(err error) {
		b.record(err)
		outcome <- err
	}
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), b.timeout)
	stopTimer := context.AfterFunc(limited, func() { finish(limited.Err()) })
	go func() {
		defer cancel()
		err := work(limited)
		if inTime := stopTimer(); inTime {
			finish(err)
		}
	}()
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// exec runs a pipeline, and returns its first error that is not about one key.
func (b *breaker) exec(ctx context.Context, pipe redis.Pipeliner) error {
	cmds, err := pipe.Exec(ctx)
	if !hasPrefix(err, b.keyErrors) {
		return err
	}
	if redis.HasErrorPrefix(err, "WRONGTYPE") {
		b.logger.Warn("guard: a key holds something else", "error", err)
	}
	for _, cmd := range cmds {
		if err := cmd.Err(); err != nil && !hasPrefix(err, b.keyErrors) {
			return err
		}
	}
	return nil
}

func hasPrefix(err error, prefixes []string) bool {
	return err != nil && slices.ContainsFunc(prefixes, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}

func (b *breaker) down() bool { return b.retryAt.Load() != nil }

// allow reports whether a call may go ahead. While the server is down, the
// caller that moves retryAt forward is the one that tries it.
func (b *breaker) allow() bool {
	at := b.retryAt.Load()
	return at == nil || time.Now().After(*at) && b.retryAt.CompareAndSwap(at, new(time.Now().Add(b.timeout+recheckInterval)))
}

// record opens or closes the breaker after a call, and logs each change once.
func (b *breaker) record(err error) {
	if err != nil {
		if b.retryAt.Swap(new(time.Now().Add(recheckInterval))) == nil {
			b.logger.Warn("guard: down; loading under the local cap", "error", err)
		}
	} else if b.down() && b.retryAt.Swap(nil) != nil {
		b.logger.Info("guard: up again")
	}
}
