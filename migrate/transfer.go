package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/redisinfo"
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
	filter Filter
}

func (t *transfer) run(ctx context.Context) (receipt, error) {
	if t.filter.family == valkeyFamily {
		return receipt{}, ErrValkey
	}
	if !t.Replace {
		if taken, err := t.target.Exists(ctx, t.filter.Key).Result(); err != nil {
			return receipt{}, fmt.Errorf("the target: %w", err)
		} else if taken > 0 {
			return receipt{}, ErrExists
		}
	}
	for range t.Attempts {
		if copied, err := t.attempt(ctx); !errors.Is(err, redis.TxFailedErr) {
			return copied, err
		}
	}
	return receipt{}, ErrChanged
}

func (t *transfer) attempt(ctx context.Context) (receipt, error) {
	u := t.newUpload(t.filter, t.Sent)
	read, err := t.filter.read(ctx, maphash.MakeSeed(), func(source *redis.Tx, dump chunks) error {
		if err := u.load(ctx, dump); err != nil {
			return err
		}
		// Two URLs can name one server, where replacing a filter would lose the adds since step 3.
		if t.Replace && t.Masters == nil && source.Exists(ctx, u.temporary).Val() > 0 {
			return errors.New("the source and the target are the same database")
		}
		return nil
	})
	if err == nil {
		err = u.install(ctx, t.target.TxPipeline(), read.millisLeft, t.Replace)
	}
	if err != nil {
		u.discard(ctx)
	}
	return read, err
}

// A receipt says what a filter held when it was read.
type receipt struct {
	Filter
	checksum uint64
	seed     maphash.Seed // of the checksum
	// A filter with a window changes as it forgets, so its checksum says nothing. See [bloom.LastAdd].
	hasWindow  bool
	lastAdd    string
	millisLeft int64 // negative if it has no expiry
	// The source measured millisLeft between these two times.
	asked, answered time.Time
}

// read hands the filter's dump to use, between steps 1 and 3. If the filter
// was written to meanwhile, the error is redis.TxFailedErr.
func (f Filter) read(ctx context.Context, seed maphash.Seed, use func(*redis.Tx, chunks) error) (receipt, error) {
	r := receipt{Filter: f, seed: seed}
	var content maphash.Hash
	content.SetSeed(seed)
	err := f.node.client.Watch(ctx, func(tx *redis.Tx) error {
		useErr := use(tx, func(yield func(chunk, error) bool) {
			isHeader := true
			for c, err := range dump(ctx, tx, f) {
				if isHeader {
					r.lastAdd, r.hasWindow = c.lastAdd()
				}
				isHeader = false
				content.WriteString(c.content())
				if !yield(c, err) {
					return
				}
			}
		})
		if useErr != nil && !concernsOneFilter(useErr) {
			return useErr
		}
		// A write to the key can make its dump fail. In that case the transaction
		// fails too, and its error leads to another attempt.
		return cmp.Or(r.confirm(ctx, tx), useErr)
	}, f.Key)
	r.checksum = content.Sum64()
	return r, err
}

// confirm is step 3.
func (r *receipt) confirm(ctx context.Context, tx *redis.Tx) error {
	pipe := tx.TxPipeline()
	left, info := pipe.Do(ctx, "PTTL", r.Key), pipe.Info(ctx, "server")
	r.asked = time.Now()
	_, err := pipe.Exec(ctx)
	r.answered = time.Now()
	if err == nil {
		err = redisinfo.Parse(info.Val()).CheckSameProcess(r.node.before)
	}
	if err == nil {
		r.millisLeft, err = left.Int64()
	}
	switch {
	case err != nil:
		return sourceError{err}
	case r.millisLeft == noKey || r.millisLeft == 0:
		return ErrGone
	}
	return nil
}

// noKey is what PTTL and PEXPIRETIME answer for a missing key.
const noKey = -2
