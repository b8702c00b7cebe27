package guard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// defaultLease is weir's default, which times loads until weir has been reached.
	defaultLease = 5 * time.Second
	// maxWaits leaves most of the client's pool, at least ten connections by
	// default, to the GUARD.DONE commands that end the waits.
	maxWaits = 4
)

// weir speaks to the server about one filter.
type weir[K ID] struct {
	*breaker
	filter      string
	leaseLength atomic.Pointer[leaseLength]
	waits       chan struct{} // a semaphore
}

// leaseLength is the filter's LEASE setting, as weir last reported it.
type leaseLength struct {
	lease     time.Duration
	checkedAt time.Time
}

func newWeir[K ID](config Config) *weir[K] {
	w := &weir[K]{breaker: newBreaker(config.Weir, "weir", config), filter: config.Filter, waits: make(chan struct{}, maxWaits)}
	w.leaseLength.Store(&leaseLength{lease: defaultLease})
	return w
}

// verdicts is the answer to one GUARD.CHECK.
type verdicts[K ID] struct {
	absent, load, wait, busy []K

	token string
	// asked is the earliest time at which the lease can have begun: just before
	// the client's first try at sending the command.
	asked time.Time
	lease time.Duration
	// leased is false if weir gave no answer. Every id is then in load.
	leased bool
}

// check sends GUARD.CHECK with a new token. If weir gives no answer, every id is to be loaded.
func (w *weir[K]) check(ctx context.Context, ids []K) verdicts[K] {
	v := verdicts[K]{token: rand.Text(), asked: time.Now()}
	var info, check *redis.Cmd
	err := w.send(ctx, func(pipe redis.Pipeliner) {
		if time.Since(w.leaseLength.Load().checkedAt) > recheckInterval {
			info = pipe.Do(ctx, "GUARD.INFO", w.filter)
		}
		check = pipe.Do(ctx, command(ids, "GUARD.CHECK", w.filter, v.token)...)
	})
	var words []string
	if err == nil {
		words, _ = check.StringSlice()
		if info != nil {
			w.learnLease(info.Val(), v.asked)
		}
	}
	v.lease = w.leaseLength.Load().lease
	v.leased = len(words) == len(ids)
	if !v.leased {
		v.load, v.asked = ids, time.Now()
		return v
	}
	for i, word := range words {
		group := &v.busy
		switch word {
		case "absent":
			group = &v.absent
		case "load":
			group = &v.load
		case "wait":
			group = &v.wait
		}
		*group = append(*group, ids[i])
	}
	return v
}

// learnLease reads GUARD.INFO, which is a map in RESP3 and a list in RESP2.
func (w *weir[K]) learnLease(info any, at time.Time) {
	var lease any
	switch info := info.(type) {
	case map[any]any:
		lease = info["lease"]
	case []any:
		for i := 0; i+1 < len(info); i += 2 {
			if info[i] == "lease" {
				lease = info[i+1]
			}
		}
	}
	if millis, ok := lease.(int64); ok {
		w.leaseLength.Store(&leaseLength{time.Duration(millis) * time.Millisecond, at})
	}
}

// done ends a token's leases. If it fails they expire.
func (w *weir[K]) done(ctx context.Context, token string, results map[K]result) {
	outcomes := map[string][]K{}
	for id, r := range results {
		outcome := "FOUND"
		if r.missing() {
			outcome = "MISSING"
		} else if r.err != nil {
			outcome = "FAILED"
		}
		outcomes[outcome] = append(outcomes[outcome], id)
	}
	_ = w.send(ctx, func(pipe redis.Pipeliner) {
		for outcome, ids := range outcomes {
			pipe.Do(ctx, command(ids, "GUARD.DONE", w.filter, token, outcome)...)
		}
	})
}

// wait blocks for a short while or until the ids' leases end. It returns
// false at once if too many are waiting already.
func (w *weir[K]) wait(ctx context.Context, ids []K) bool {
	select {
	case w.waits <- struct{}{}:
		defer func() { <-w.waits }()
	default:
		return false
	}
	millis := max(1, min(w.timeout/4, 250*time.Millisecond).Milliseconds())
	// The slot is held for as long as the connection is, whatever becomes of ctx.
	err := w.send(context.WithoutCancel(ctx), func(pipe redis.Pipeliner) {
		pipe.Do(ctx, command(ids, "GUARD.WAIT", w.filter, millis)...)
	})
	return err == nil
}

// add puts ids in the filter and clears their marks, bypassing the circuit
// breaker. It asks for the filter's kind each time, since an add of the wrong
// kind ends the filter's trust. A missing filter stays missing: it rejects
// nobody, and its shape is for whoever builds it to choose.
func (w *weir[K]) add(ctx context.Context, ids []K, cuckooInsert string) error {
	kind, err := w.client.Type(ctx, w.filter).Result()
	if err != nil {
		return err
	}
	insert := "BF.INSERT"
	if kind == "MBbloomCF" {
		insert = cuckooInsert
	}
	replies, err := w.client.Do(ctx, command(ids, insert, w.filter, "NOCREATE", "ITEMS")...).Slice()
	if redis.HasErrorPrefix(err, "not found") {
		return nil
	}
	for _, reply := range replies {
		if refusal, ok := reply.(error); ok {
			return refusal
		}
		if reply == int64(-1) || insert == "CF.INSERT" && reply == false {
			return errors.New("the filter is full")
		}
	}
	if err == nil && len(replies) != len(ids) {
		return fmt.Errorf("%d replies for %d ids", len(replies), len(ids))
	}
	return err
}

func command[K ID](ids []K, words ...any) []any {
	for _, id := range ids {
		words = append(words, formatID(id))
	}
	return words
}
