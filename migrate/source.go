package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/redisinfo"
)

// source is the server that the user named, and the others that are reached through it.
type source struct {
	entry    *redis.Client
	opened   []*redis.Client // the clients that close must close
	searched []*node
	slots    []slotRange // nil unless the source is a cluster
}

// node is a server that holds filters to copy.
type node struct {
	client *redis.Client
	// before is its INFO from before the search, which later ones must agree with.
	before redisinfo.Info
}

type slotRange struct {
	first, last int
	master      string
}

// sourceError is a failure of the source. Unlike the target, it is only read, so a read can be tried again.
type sourceError struct{ error }

func (e sourceError) Error() string { return "the source: " + e.error.Error() }
func (e sourceError) Unwrap() error { return e.error }

// isSourceUnreachable reports a lost connection, or a long script that keeps the source from answering.
func isSourceUnreachable(err error) bool {
	_, isSource := errors.AsType[sourceError](err)
	return isSource && (isDisconnection(err) || redis.HasErrorPrefix(err, "BUSY "))
}

// open connects to another database or another master, with the entry's credentials.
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

// checkUnchanged fails if anything has happened since the search began that could hide a filter from it.
func (s *source) checkUnchanged(ctx context.Context) error {
	for _, n := range s.searched {
		if err := n.checkUnchanged(ctx); err != nil {
			return fmt.Errorf("%s: %w", n.client.Options().Addr, err)
		}
	}
	if s.slots == nil {
		return nil
	}
	return s.checkSlots(ctx)
}

func (s *source) checkSlots(ctx context.Context) error {
	slots, err := s.readSlots(ctx)
	if err == nil && !slices.Equal(slots, s.slots) {
		err = errors.New("the cluster's slots moved meanwhile, so filters may have been missed")
	}
	return err
}

func (n *node) checkUnchanged(ctx context.Context) error {
	info, err := redisinfo.Read(ctx, n.client)
	if err != nil {
		return err
	}
	if err := info.CheckUnchanged(n.before); err != nil || !info.IsCluster() {
		return err
	}
	if _, isWeir := info["weir_version"]; isWeir {
		return n.checkHoldsSlots(ctx)
	}
	// A slot on its way out has keys on a node that may own no slots yet, and so
	// is not searched. Only the slot's owner shows this, as "[SLOT->-NODE]".
	nodes, err := n.client.ClusterNodes(ctx).Result()
	if strings.Contains(nodes, "->-") {
		return errors.New("it is moving a slot to another node, so filters may be missed; let the resharding finish")
	}
	return err
}

// checkHoldsSlots is for a weir's shard. One that has lost its data lists no keys, and gives no error.
func (n *node) checkHoldsSlots(ctx context.Context) error {
	text, err := n.client.ClusterInfo(ctx).Result()
	if err == nil && redisinfo.Parse(text)["cluster_state"] != "ok" {
		err = errors.New("it does not serve all of its slots, so filters may be missed; see weir cluster status")
	}
	return err
}
