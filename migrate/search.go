package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/redisinfo"
)

// family is a kind of filter. Its value is the prefix of the commands that dump and load it.
type family string

const (
	bloomFamily  family = "BF"
	cuckooFamily family = "CF"
	// valkeyFamily has no such commands, and is listed only so that the user hears of it.
	valkeyFamily family = "Valkey"
)

func (f family) command(verb string) string { return string(f) + "." + verb }

// families maps each answer of TYPE that names a filter.
var families = map[string]family{"MBbloom--": bloomFamily, "MBbloomCF": cuckooFamily, "bloomfltr": valkeyFamily}

// search fills in the filters that match the pattern, and what else the source holds.
func (m *Migration) search(ctx context.Context, pattern string) error {
	info, err := redisinfo.Read(ctx, m.source.entry)
	if err != nil {
		return err
	}
	if err := info.CheckHasData(); err != nil {
		return err
	}
	if info.IsCluster() {
		err = m.searchCluster(ctx, pattern)
	} else {
		err = m.searchServer(ctx, &node{m.source.entry, info}, pattern)
	}
	if err != nil {
		return err
	}
	return m.source.checkUnchanged(ctx)
}

func (m *Migration) searchServer(ctx context.Context, n *node, pattern string) error {
	options := n.client.Options()
	for _, db := range n.before.Databases() {
		if db == options.DB {
			continue
		}
		holdsFilters := false
		err := scan(ctx, m.source.open(options.Addr, db), pattern, func(key string, kind family) bool {
			holdsFilters = kind != "" && !isTemporary(key)
			return !holdsFilters
		})
		if err != nil {
			return fmt.Errorf("database %d: %w", db, err)
		}
		if holdsFilters {
			m.OtherDatabases = append(m.OtherDatabases, db)
		}
	}
	return m.addFilters(ctx, n, pattern)
}

func (m *Migration) searchCluster(ctx context.Context, pattern string) (err error) {
	if m.source.slots, err = m.source.readSlots(ctx); err != nil {
		return err
	}
	for _, slots := range m.source.slots {
		if slices.Contains(m.Masters, slots.master) {
			continue
		}
		m.Masters = append(m.Masters, slots.master)
		master := &node{client: m.source.open(slots.master, m.source.entry.Options().DB)}
		master.before, err = redisinfo.Read(ctx, master.client)
		if err == nil {
			err = m.addFilters(ctx, master, pattern)
		}
		if err != nil {
			return fmt.Errorf("master %s: %w", slots.master, err)
		}
	}
	return nil
}

func (m *Migration) addFilters(ctx context.Context, n *node, pattern string) error {
	m.source.searched = append(m.source.searched, n)
	filters, others, err := n.list(ctx, pattern)
	m.Filters, m.OtherKeys = append(m.Filters, filters...), m.OtherKeys+others
	return err
}

// list returns the node's filters that match the pattern, and counts the other keys that do.
func (n *node) list(ctx context.Context, pattern string) (filters []Filter, others int, _ error) {
	listed := map[string]bool{} // SCAN may repeat a key
	err := scan(ctx, n.client, pattern, func(key string, kind family) bool {
		if kind == "" {
			others++
		} else if !listed[key] && !isTemporary(key) {
			listed[key] = true
			filters = append(filters, Filter{key, kind, n})
		}
		return true
	})
	return filters, others, err
}

func isTemporary(key string) bool { return strings.HasPrefix(key, temporaryPrefix) }

// scan visits the keys that match, until visit returns false. A key that is no filter has an empty family.
//
// It keeps to one connection, which go-redis never replaces. A new one could
// reach a restarted or promoted server, where the cursor would skip keys.
func scan(ctx context.Context, server *redis.Client, pattern string, visit func(key string, kind family) bool) error {
	conn := server.Conn()
	defer conn.Close()
	for cursor := uint64(0); ; {
		keys, types, next, err := scanPage(ctx, conn, cursor, pattern)
		if err != nil && !isRefusal(err) && ctx.Err() == nil {
			return fmt.Errorf("the connection was lost during SCAN, as it is when a server restarts or fails over: %w", err)
		} else if err != nil {
			return err
		}
		for i, key := range keys {
			if !visit(key, families[types[i].Val()]) {
				return nil
			}
		}
		if next == 0 {
			return nil
		}
		cursor = next
	}
}

func scanPage(ctx context.Context, conn *redis.Conn, cursor uint64, pattern string) (keys []string, types []*redis.StatusCmd, next uint64, err error) {
	const keysPerScan = 1000
	keys, next, err = conn.Scan(ctx, cursor, pattern, keysPerScan).Result()
	if err != nil {
		return nil, nil, 0, err
	}
	pipe := conn.Pipeline()
	for _, key := range keys {
		types = append(types, pipe.Type(ctx, key))
	}
	_, err = pipe.Exec(ctx)
	return keys, types, next, err
}
