package cluster

import (
	"math"
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/hashslot"
)

// The types here are what a shard tells "weir cluster" and "weir migrate". They travel as JSON, so their fields keep their names.

// Status is a shard's configuration and its record of slots.
type Status struct {
	Name   string
	Shards []*Shard
	// Runs are empty if the shard has no record.
	Runs []filter.SlotRun
	// HasStrays means that a shard with no record has filters that the file gives to others, or that are not in database 0.
	HasStrays bool
}

// Status describes this node's shard.
func (c *Cluster) Status(v filter.View) Status {
	l := c.layout.Load()
	status := Status{Name: l.own.Name, Shards: l.Shards, Runs: c.config.Keyspace.Slots().Runs()}
	status.HasStrays = status.Runs == nil && v.Stray(l.own.Slots) != nil
	return status
}

// At returns a slot's record.
func (s *Status) At(slot int) filter.SlotRecord {
	i, _ := slices.BinarySearchFunc(s.Runs, slot, func(run filter.SlotRun, slot int) int { return run.Last - slot })
	if i == len(s.Runs) {
		return filter.SlotRecord{}
	}
	return s.Runs[i].SlotRecord
}

// Size is how much a slot holds.
type Size struct{ Filters, Bytes int64 }

// Sizes measures the slots that are not empty.
func Sizes(v filter.View) map[int]Size {
	sizes := map[int]Size{}
	filters, _ := v.Scan(0, 0, math.MaxInt)
	for f := range filters {
		slot := hashslot.Of(f.Key().Name)
		sizes[slot] = Size{sizes[slot].Filters + 1, sizes[slot].Bytes + f.Memory()}
	}
	return sizes
}

// Key is all that must move with a name, but for its filter's bytes and expiry.
type Key struct {
	Name []byte
	// Kind is nil if the name has only a guard's configuration.
	Kind    *filter.Kind `json:",omitempty"`
	Trusted bool         `json:",omitempty"`
	// Guard is nil if it is the default.
	Guard    *filter.GuardConfig `json:",omitempty"`
	Declared bool                `json:",omitempty"`
	// Rebuildable means that it is declared, and that its source has every item.
	Rebuildable bool `json:",omitempty"`
}

// Keys describes the keys of some slots.
func Keys(v filter.View, slots *hashslot.Set) (keys []Key) {
	for _, key := range v.SlotKeys(slots) {
		f, declared := v.At(key), v.Declared(key)
		k := Key{Name: []byte(key.Name), Trusted: f.Trusted(), Declared: declared != nil}
		if f != nil {
			k.Kind, k.Rebuildable = new(f.Kind()), declared != nil && (declared.Live || !f.MayOutdateExports())
		}
		if config := v.GuardConfig(key); config != filter.DefaultGuardConfig {
			k.Guard = &config
		}
		keys = append(keys, k)
	}
	return keys
}
