package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// families gives the commands for each answer of TYPE.
var families = map[string]string{"MBbloom--": "BF", "MBbloomCF": "CF"}

// info is the fields of INFO.
type info map[string]string

func describe(ctx context.Context, server *redis.Client) (info, error) {
	text, err := server.Info(ctx).Result()
	fields := info{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	return fields, err
}

func (i info) isCluster() bool { return i["cluster_enabled"] == "1" }

// databases are those that hold keys.
func (i info) databases() (numbers []int) {
	for name := range i {
		if digits, found := strings.CutPrefix(name, "db"); found {
			if number, err := strconv.Atoi(digits); err == nil {
				numbers = append(numbers, number)
			}
		}
	}
	slices.Sort(numbers)
	return numbers
}

// source is the server that the user named, and what is reached through it.
type source struct {
	entry  *redis.Client
	opened []*redis.Client
	slots  []slotRange // nil unless it is a cluster
}

type slotRange struct {
	first, last int
	master      string
}

func (s *source) open(addr string, db int) *redis.Client {
	o := s.entry.Options()
	client := redis.NewClient(&redis.Options{
		Network: o.Network, Addr: addr, DB: db, Username: o.Username, Password: o.Password, TLSConfig: o.TLSConfig,
		Protocol: o.Protocol, ReadTimeout: -1, ContextTimeoutEnabled: true,
	})
	s.opened = append(s.opened, client)
	return client
}

func (s *source) close() {
	for _, client := range s.opened {
		_ = client.Close()
	}
}

func (s *source) readSlots(ctx context.Context) (ranges []slotRange, _ error) {
	slots, err := s.entry.ClusterSlots(ctx).Result() //nolint:staticcheck // Redis 6 has no CLUSTER SHARDS
	if err != nil {
		return nil, err
	}
	entryHost, _, _ := net.SplitHostPort(s.entry.Options().Addr)
	for _, slot := range slots {
		if len(slot.Nodes) > 0 {
			// A node that does not know its own address leaves the host empty.
			host, port, _ := net.SplitHostPort(slot.Nodes[0].Addr)
			ranges = append(ranges, slotRange{slot.Start, slot.End, net.JoinHostPort(cmp.Or(host, entryHost), port)})
		}
	}
	if ranges == nil {
		return nil, errors.New("the cluster serves no slots")
	}
	slices.SortFunc(ranges, func(a, b slotRange) int { return a.first - b.first })
	return ranges, nil
}

// checkSlots fails if keys may have moved to a master that had been searched already.
func (s *source) checkSlots(ctx context.Context) error {
	if s.slots == nil {
		return ctx.Err()
	}
	slots, err := s.readSlots(ctx)
	if err == nil && !slices.Equal(slots, s.slots) {
		err = errors.New("the cluster's slots moved meanwhile, so filters may have been missed")
	}
	return err
}

func (m *Migration) search(ctx context.Context, origin info, pattern string) error {
	if origin.isCluster() {
		return m.searchCluster(ctx, pattern)
	}
	entry := m.source.entry.Options()
	for _, db := range origin.databases() {
		if db == entry.DB {
			continue
		}
		var other Migration
		if err := other.list(ctx, m.source.open(entry.Addr, db), pattern, true); err != nil {
			return fmt.Errorf("database %d: %w", db, err)
		}
		if len(other.Filters) > 0 {
			m.OtherDatabases = append(m.OtherDatabases, db)
		}
	}
	return m.list(ctx, m.source.entry, pattern, false)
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
		if err := m.list(ctx, m.source.open(slots.master, m.source.entry.Options().DB), pattern, false); err != nil {
			return fmt.Errorf("master %s: %w", slots.master, err)
		}
	}
	return nil
}

// list adds a server's filters, or with firstOnly stops once it has found some.
func (m *Migration) list(ctx context.Context, server *redis.Client, pattern string, firstOnly bool) error {
	const keysPerScan = 1000
	listed := map[string]bool{} // SCAN may repeat a key
	for cursor := uint64(0); ; {
		keys, next, err := server.Scan(ctx, cursor, pattern, keysPerScan).Result()
		if err != nil {
			return err
		}
		pipe, types := server.Pipeline(), make([]*redis.StatusCmd, len(keys))
		for i, key := range keys {
			types[i] = pipe.Type(ctx, key)
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
		for i, key := range keys {
			if family := families[types[i].Val()]; family == "" {
				m.OtherKeys++
			} else if !listed[key] && !strings.HasPrefix(key, temporaryPrefix) {
				listed[key], m.Filters = true, append(m.Filters, Filter{key, family, server})
			}
		}
		if cursor = next; cursor == 0 || firstOnly && len(listed) > 0 {
			return nil
		}
	}
}
