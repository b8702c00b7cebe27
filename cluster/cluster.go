// Package cluster tells a node where each slot is served, for clients of Redis Cluster.
//
//	the file's [[shard]] tables ----+
//	                                +--> Owner: which shard --> Nodes: which of its nodes
//	the keyspace's record of slots -+                             ^
//	                                         probes of the nodes -+
//
// The package keeps these invariants:
//
//   - In a divided cluster a node serves a slot only if its keyspace records that it has the
//     slot's filters. The file can take a slot away from a shard, but cannot give it one.
//   - Probes choose among the nodes of a shard, any of which answers as well as another.
//     They never decide which shard has a slot, so a wrong one costs only a retry.
package cluster

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/hashslot"
)

// Options say how a node takes part.
type Options struct {
	// Layout is nil if this server or group owns every slot. Otherwise Shard names this node's.
	Layout *Layout
	Shard  string
	// Address is where clients reach this node.
	Address string
}

// Config is what a node's view of its cluster is made of.
type Config struct {
	Options
	Keyspace *filter.Keyspace
	// Health is this node's own.
	Health func() Health
	// Voters is nil on a lone server. It gives the client address of each voter by its id, or "" for one that is silent.
	Voters func(context.Context) map[string]string
	// TLS is what the node serves its clients, or nil. The other nodes are taken to do the same.
	TLS    *tls.Config
	Logger *slog.Logger
}

// Cluster is one node's view of its cluster. It is safe for concurrent use.
// All but Watch, Topology and Report may be called under the keyspace's lock.
type Cluster struct {
	config   Config
	instance string // tells this process from others, whatever address leads to it
	layout   atomic.Pointer[ownLayout]
	peers    peers
}

// ownLayout is a layout, and this node's shard in it.
type ownLayout struct {
	*Layout
	own *Shard
}

// New returns a view that knows nothing of the other nodes' health until Watch.
// The layout must be one that [CheckLayout] accepts.
func New(config Config) *Cluster {
	c := &Cluster{config: config, instance: rand.Text()}
	c.SetLayout(config.Layout)
	return c
}

// CheckLayout fails unless a node of that shard can use the layout. Either may be empty.
func CheckLayout(layout *Layout, shard string) error {
	switch {
	case layout == nil && shard == "":
		return nil
	case shard == "":
		return errors.New("the configuration file divides the slots, so the server must be started with --cluster and --shard NAME")
	case layout == nil || layout.Named(shard) == nil:
		return fmt.Errorf("--shard: the configuration file has no [[shard]] named %q", shard)
	}
	return nil
}

// SetLayout replaces the layout with one that [CheckLayout] accepts.
func (c *Cluster) SetLayout(layout *Layout) {
	if layout == nil {
		layout = undivided()
	}
	c.layout.Store(&ownLayout{layout, layout.Named(c.config.Shard)})
}

// Divided reports whether a file divides the slots. That holds for the life of the process.
func (c *Cluster) Divided() bool { return c.config.Shard != "" }

// Layout returns the present layout, and this node's shard in it.
func (c *Cluster) Layout() (_ *Layout, own *Shard) {
	l := c.layout.Load()
	return l.Layout, l.own
}

// Owner returns the shard that serves a slot, and whether that is this node's.
// The shard is nil if the slot ought to be here and is not.
func (c *Cluster) Owner(slot int) (_ *Shard, isOwn bool) {
	l := c.layout.Load()
	owner := c.owner(l, c.config.Keyspace.Slots(), slot)
	return owner, owner == l.own
}

// owner lets the record overrule the file only for a move that the file does not show yet.
func (c *Cluster) owner(l *ownLayout, table *filter.SlotTable, slot int) *Shard {
	if table == nil && !c.Divided() {
		return l.own
	}
	record, filed := table.At(slot), l.owners[slot]
	switch {
	case record.State == filter.SlotLeaving, record.State == filter.SlotHeld && (filed == l.own || filed.Name == record.From):
		return l.own
	case record.State == filter.SlotReleased:
		return l.other(record.To)
	case filed != l.own:
		return filed
	case record.State == filter.SlotArriving:
		return l.other(record.From)
	}
	return l.other(record.To)
}

// other returns the shard with that name, unless it is this node's.
func (l *ownLayout) other(name string) *Shard {
	if shard := l.Named(name); shard != l.own {
		return shard
	}
	return nil
}

// Expects reports whether this shard has a key's slot or is about to, and so must declare the key if it has a source.
func (c *Cluster) Expects(key filter.Key) bool {
	slot, l := hashslot.Of(key.Name), c.layout.Load()
	record := c.config.Keyspace.Slots().At(slot)
	return record.State != filter.SlotAbsent || l.owners[slot] == l.own && record.To == ""
}

// CheckMove fails unless the file gives each slot to this shard or to the other. Were it
// to name a third, the two would send clients there once the slots had moved.
func (c *Cluster) CheckMove(slots *hashslot.Set, other string) error {
	l := c.layout.Load()
	if l.other(other) == nil {
		return fmt.Errorf("the configuration of shard %q has no other shard named %.64q; add it to the file, and send SIGHUP", l.own.Name, other)
	}
	for slot := range slots.All() {
		if filed := l.owners[slot]; filed != l.own && filed.Name != other {
			return fmt.Errorf("the configuration of shard %q gives slot %d to %q; bring the file up to date, and send SIGHUP", l.own.Name, slot, filed.Name)
		}
	}
	return nil
}

// SpeaksTLS reports whether clients reach the nodes over TLS.
func (c *Cluster) SpeaksTLS() bool { return c.config.TLS != nil }
