package migrate

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/redisinfo"
)

// attemptsInMove allows for the server's own writes, as no client can change a leaving slot.
const attemptsInMove = 3

// copyBatch copies all that the source has in slots that are leaving: filters, expiries, trust and guards' settings.
func (m *SlotMove) copyBatch(ctx context.Context, batch *Batch, move uint64) error {
	keys, err := m.From.Keys(ctx, batch.Slots)
	if err != nil {
		return err
	}
	if err := m.checkDeclared(ctx, batch, keys); err != nil {
		return err
	}
	giver := &node{client: m.From.Client}
	giver.before, err = redisinfo.Read(ctx, giver.client)
	if err != nil {
		return err
	}
	loader := newLoader(m.To.Client.Options(), move)
	defer loader.Close()
	copying := &Migration{target: loader, targetIsWeir: true}
	for _, key := range keys {
		name := string(key.Name)
		if key.Declared {
			batch.Rebuilding = append(batch.Rebuilding, name)
		}
		// The copy of a declared filter tells its new shard that an export would lack adds.
		if key.Kind != nil && !key.Rebuildable && !isTemporary(name) {
			copying.Filters = append(copying.Filters, Filter{Key: name, family: familyOf(*key.Kind), node: giver})
		}
	}
	copied := map[string]bool{}
	var refusal error
	_, err = copying.copyFilters(ctx, Options{Replace: true, Attempts: attemptsInMove, Sent: func(int) {}, Done: func(f Filter, err error) {
		if err == nil {
			copied[f.Key] = true
		} else if !errors.Is(err, ErrGone) && refusal == nil {
			refusal = fmt.Errorf("%.128q: %w", f.Key, err)
		}
	}})
	if err := errors.Join(err, refusal); err != nil {
		return err
	}
	batch.Copied = len(copied)
	return copyGuards(ctx, loader, keys, copied)
}

func familyOf(kind filter.Kind) family {
	if kind == filter.Cuckoo {
		return cuckooFamily
	}
	return bloomFamily
}

// checkDeclared fails if a filter would stop being kept up with its source.
func (m *SlotMove) checkDeclared(ctx context.Context, batch *Batch, keys []cluster.Key) error {
	theirs, err := m.To.Keys(ctx, batch.Slots)
	if err != nil {
		return err
	}
	declared := map[string]bool{}
	for _, key := range theirs {
		declared[string(key.Name)] = key.Declared
	}
	for _, key := range keys {
		if key.Declared != declared[string(key.Name)] {
			return fmt.Errorf("only one of the shards declares %.128q; give both nodes the same [[filter]] tables", key.Name)
		}
	}
	return nil
}

// newLoader returns a client whose connections may write to the slots that are arriving in a move.
func newLoader(o *redis.Options, move uint64) *redis.Client {
	return redis.NewClient(&redis.Options{
		Network: o.Network, Addr: o.Addr, Username: o.Username, Password: o.Password, TLSConfig: o.TLSConfig,
		ReadTimeout: -1, ContextTimeoutEnabled: true,
		OnConnect: func(ctx context.Context, conn *redis.Conn) error {
			return conn.Do(ctx, "WEIR.SHARD", "MOVER", move).Err()
		},
	})
}

func copyGuards(ctx context.Context, loader *redis.Client, keys []cluster.Key, copied map[string]bool) error {
	pipe := loader.Pipeline()
	for _, key := range keys {
		if g := key.Guard; g != nil {
			pipe.Do(ctx, "GUARD.CONFIG", key.Name, "MISSING-TTL", g.MissingTTL.Milliseconds(), "LEASE", g.Lease.Milliseconds(),
				"MAX-LOADS", g.MaxLoads, "AUDIT", g.Audit)
		}
		if key.Trusted && !key.Declared && copied[string(key.Name)] {
			pipe.Do(ctx, "GUARD.TRUST", key.Name)
		}
	}
	replies, err := pipe.Exec(ctx)
	if !isRefusal(err) {
		return err
	}
	for _, reply := range replies {
		if err := reply.Err(); err != nil && !redis.HasErrorPrefix(err, filter.ErrNotFound.Error()) { // it has expired
			return fmt.Errorf("the target: %w", err)
		}
	}
	return nil
}
