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

// link is a client behind a circuit breaker: while its server is down, one
// call a second finds that out again and the others fail at once.
type link struct {
	client  redis.UniversalClient
	timeout time.Duration
	logger  *slog.Logger
	// harmless starts the errors that are about one key, and so are no outage.
	harmless []string
	retryAt  atomic.Pointer[time.Time] // nil while the server is up
}

func newLink(client redis.UniversalClient, name string, config Config, harmless ...string) *link {
	return &link{
		client: client, timeout: config.Timeout, logger: config.Logger.With("service", name),
		harmless: append([]string{"WRONGTYPE"}, harmless...),
	}
}

// send runs a pipeline. Its replies may be read only if send returns nil.
func (l *link) send(ctx context.Context, queue func(redis.Pipeliner)) error {
	pipe := l.client.Pipeline()
	queue(pipe)
	return l.call(ctx, func(ctx context.Context) error { return l.exec(ctx, pipe) })
}

// call runs work on a goroutine of its own, as go-redis does not watch a
// context while it reads. The work outlives ctx, or callers with deadlines
// shorter than the timeout would never learn that the server is down.
func (l *link) call(ctx context.Context, work func(context.Context) error) error {
	if !l.admit() {
		return errDown
	}
	outcome := make(chan error, 1)
	finish := func(err error) {
		l.note(err)
		outcome <- err
	}
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.timeout)
	inTime := context.AfterFunc(limited, func() { finish(limited.Err()) })
	go func() {
		defer cancel()
		if err := work(limited); inTime() {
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

func (l *link) exec(ctx context.Context, pipe redis.Pipeliner) error {
	cmds, err := pipe.Exec(ctx)
	if !hasPrefix(err, l.harmless) {
		return err
	}
	if redis.HasErrorPrefix(err, "WRONGTYPE") {
		l.logger.Warn("guard: a key holds something else", "error", err)
	}
	for _, cmd := range cmds {
		if err := cmd.Err(); err != nil && !hasPrefix(err, l.harmless) {
			return err
		}
	}
	return nil
}

func hasPrefix(err error, prefixes []string) bool {
	return err != nil && slices.ContainsFunc(prefixes, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}

func (l *link) down() bool { return l.retryAt.Load() != nil }

func (l *link) admit() bool {
	at := l.retryAt.Load()
	return at == nil || time.Now().After(*at) && l.retryAt.CompareAndSwap(at, new(time.Now().Add(l.timeout+recheckInterval)))
}

func (l *link) note(err error) {
	if err != nil {
		if l.retryAt.Swap(new(time.Now().Add(recheckInterval))) == nil {
			l.logger.Warn("guard: down; loading under the local cap", "error", err)
		}
	} else if l.down() && l.retryAt.Swap(nil) != nil {
		l.logger.Info("guard: up again")
	}
}
