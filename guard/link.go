package guard

import (
	"context"
	"errors"
	"log/slog"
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
	retryAt atomic.Pointer[time.Time] // nil while the server is up
}

func newLink(client redis.UniversalClient, name string, config Config) *link {
	return &link{client: client, timeout: config.Timeout, logger: config.Logger.With("service", name)}
}

// send runs a pipeline. Its replies may be read only if send returns nil.
//
// The pipeline runs on a goroutine of its own, as go-redis does not watch a
// context while it reads. It outlives ctx, or callers with deadlines shorter
// than the timeout would never learn that the server is down.
func (l *link) send(ctx context.Context, queue func(redis.Pipeliner)) error {
	if !l.admit() {
		return errDown
	}
	pipe := l.client.Pipeline()
	queue(pipe)
	outcome := make(chan error, 1)
	finish := func(err error) {
		l.note(err)
		outcome <- err
	}
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.timeout)
	inTime := context.AfterFunc(limited, func() { finish(limited.Err()) })
	go func() {
		defer cancel()
		if err := l.exec(limited, pipe); inTime() {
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

// exec does not count a key of the wrong type as an outage, since the other keys are fine.
func (l *link) exec(ctx context.Context, pipe redis.Pipeliner) error {
	cmds, err := pipe.Exec(ctx)
	if !redis.HasErrorPrefix(err, "WRONGTYPE") {
		return err
	}
	l.logger.Warn("guard: a key holds something else", "error", err)
	for _, cmd := range cmds {
		if err := cmd.Err(); err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") {
			return err
		}
	}
	return nil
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
