package migrate

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/hashslot"
)

const (
	temporaryPrefix = "weir-migrate-temporary:"
	// temporaryLife, counted from its last chunk, removes a copy whose migration was killed.
	temporaryLife = 10 * time.Minute
	cleanupLimit  = 10 * time.Second
)

// An upload builds a filter on the target under a temporary key, so that nobody sees half of it.
type upload struct {
	*Migration
	filter    Filter
	temporary string // in the same hash slot as the filter
	sent      func(bytes int)
}

func (m *Migration) newUpload(f Filter, sent func(bytes int)) *upload {
	return &upload{m, f, temporaryPrefix + hashslot.Tag(f.Key) + rand.Text(), sent}
}

// load sends each chunk while it reads the next, so that the two servers work at once.
func (u *upload) load(ctx context.Context, dump chunks) error {
	var sending errgroup.Group
	for c, err := range dump {
		if err := sending.Wait(); err != nil {
			return err
		}
		if err != nil {
			return sourceError{err}
		}
		if c.isNative() && !u.targetIsWeir {
			return ErrNative
		}
		sending.Go(func() error { return u.send(ctx, c) })
	}
	if err := sending.Wait(); err != nil {
		return err
	}
	// weir fails a lookup if the dump left a gap.
	if err := u.target.Do(ctx, u.filter.family.command("EXISTS"), u.temporary, "").Err(); err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	return nil
}

func (u *upload) send(ctx context.Context, c chunk) error {
	for _, piece := range c.pieces() {
		pipe := u.target.TxPipeline()
		loaded := pipe.Do(ctx, u.filter.family.command("LOADCHUNK"), u.temporary, piece.iterator, piece.data)
		pipe.PExpire(ctx, u.temporary, temporaryLife)
		if _, err := pipe.Exec(ctx); err != nil {
			return targetError(loaded, err)
		}
		u.sent(len(piece.data))
	}
	return nil
}

// install gives the copy its expiry and its name, in the transaction pipe. The reads in then run at its end.
func (u *upload) install(ctx context.Context, pipe redis.Pipeliner, millisLeft int64, replace bool, then ...*redis.Cmd) error {
	if millisLeft < 0 {
		pipe.Persist(ctx, u.temporary)
	} else {
		pipe.Do(ctx, "PEXPIRE", u.temporary, millisLeft)
	}
	rename := "RENAMENX"
	if replace {
		rename = "RENAME"
	}
	renamed := pipe.Do(ctx, rename, u.temporary, u.filter.Key)
	left := pipe.Del(ctx, u.temporary)
	for _, read := range then {
		_ = pipe.Process(ctx, read) // it only queues
	}
	_, err := pipe.Exec(ctx)
	switch {
	case renamed.Err() != nil || left.Err() != nil: // the reads may be refused
		return targetError(renamed, err)
	case left.Val() > 0:
		return ErrExists
	}
	return nil
}

func (u *upload) discard(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupLimit)
	defer cancel()
	u.target.Del(ctx, u.temporary) // failing that, it expires
}

// targetError prefers a command's own refusal to the EXECABORT that follows from it.
func targetError(cmd redis.Cmder, err error) error {
	if cmd.Err() != nil {
		err = cmd.Err()
	}
	return fmt.Errorf("the target: %w", err)
}
