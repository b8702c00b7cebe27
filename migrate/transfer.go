package migrate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/redisinfo"
)

const (
	temporaryPrefix = "weir-migrate-temporary:"
	// temporaryLife, counted from its last chunk, removes a copy whose migration was killed.
	temporaryLife = 10 * time.Minute
	cleanupLimit  = 10 * time.Second
)

// A transfer copies one filter:
//
//  1. WATCH the source's key, on a connection of its own.
//  2. Load its dump under a temporary key.
//  3. Read its expiry in a transaction, which fails if anything wrote to it since 1.
//     The same transaction shows that this is still the server that was searched.
//  4. Give the copy that expiry and its name, in one transaction.
type transfer struct {
	*Migration
	Options
	filter    Filter
	temporary string
}

func (t *transfer) run(ctx context.Context) error {
	if t.filter.family == valkeyFamily {
		return ErrValkey
	}
	if !t.Replace {
		if taken, err := t.target.Exists(ctx, t.filter.Key).Result(); err != nil {
			return fmt.Errorf("the target: %w", err)
		} else if taken > 0 {
			return ErrExists
		}
	}
	for range t.Attempts {
		if err := t.attempt(ctx); !errors.Is(err, redis.TxFailedErr) {
			return err
		}
	}
	return ErrChanged
}

func (t *transfer) attempt(ctx context.Context) error {
	t.temporary = temporaryPrefix + rand.Text()
	var millisLeft int64
	err := t.filter.node.client.Watch(ctx, func(tx *redis.Tx) (err error) {
		loadErr := t.load(ctx, tx)
		if loadErr != nil && !concernsOneFilter(loadErr) {
			return loadErr
		}
		// A write to the key can make its dump fail. In that case the transaction
		// fails too, and its error leads to another attempt.
		if millisLeft, err = t.confirm(ctx, tx); err != nil {
			return err
		}
		return loadErr
	}, t.filter.Key)
	if err == nil {
		err = t.install(ctx, millisLeft)
	}
	if err != nil {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupLimit)
		defer cancel()
		t.target.Del(cleanup, t.temporary) // failing that, it expires
	}
	return err
}

// confirm is step 3. It returns the milliseconds that the key has left, or -1 if it has no expiry.
func (t *transfer) confirm(ctx context.Context, tx *redis.Tx) (int64, error) {
	const missing = -2
	pipe := tx.TxPipeline()
	left, info := pipe.Do(ctx, "PTTL", t.filter.Key), pipe.Info(ctx, "server")
	if _, err := pipe.Exec(ctx); err != nil {
		return 0, fmt.Errorf("the source: %w", err)
	}
	if err := redisinfo.Parse(info.Val()).CheckSameProcess(t.filter.node.before); err != nil {
		return 0, fmt.Errorf("the source: %w", err)
	}
	millis, err := left.Int64()
	if err == nil && (millis == missing || millis == 0) {
		err = ErrGone
	}
	return millis, err
}

func (t *transfer) load(ctx context.Context, source *redis.Tx) error {
	for c, err := range dump(ctx, source, t.filter) {
		if err != nil {
			return fmt.Errorf("the source: %w", err)
		}
		if c.isNative() && !t.targetIsWeir {
			return ErrNative
		}
		pipe := t.target.TxPipeline()
		loaded := pipe.Do(ctx, string(t.filter.family)+".LOADCHUNK", t.temporary, c.iterator, c.data)
		pipe.PExpire(ctx, t.temporary, temporaryLife)
		if _, err := pipe.Exec(ctx); err != nil {
			return targetError(loaded, err)
		}
		t.Sent(len(c.data))
	}
	return t.verify(ctx, source)
}

func (t *transfer) verify(ctx context.Context, source *redis.Tx) error {
	// weir fails a lookup if the dump left a gap.
	if err := t.target.Do(ctx, string(t.filter.family)+".EXISTS", t.temporary, "").Err(); err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	// Two URLs can name one server, where replacing a filter would lose the adds since step 3.
	if t.Replace && t.Masters == nil && source.Exists(ctx, t.temporary).Val() > 0 {
		return errors.New("the source and the target are the same database")
	}
	return nil
}

// targetError prefers a command's own refusal to the EXECABORT that follows from it.
func targetError(cmd redis.Cmder, err error) error {
	if cmd.Err() != nil {
		err = cmd.Err()
	}
	return fmt.Errorf("the target: %w", err)
}

func (t *transfer) install(ctx context.Context, millisLeft int64) error {
	pipe := t.target.TxPipeline()
	if millisLeft < 0 {
		pipe.Persist(ctx, t.temporary)
	} else {
		pipe.Do(ctx, "PEXPIRE", t.temporary, millisLeft)
	}
	rename := "RENAMENX"
	if t.Replace {
		rename = "RENAME"
	}
	renamed := pipe.Do(ctx, rename, t.temporary, t.filter.Key)
	left := pipe.Del(ctx, t.temporary)
	if _, err := pipe.Exec(ctx); err != nil {
		return targetError(renamed, err)
	}
	if left.Val() > 0 {
		return ErrExists
	}
	return nil
}
