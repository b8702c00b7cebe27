package filter

import (
	"cmp"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/weir/weir/internal/codec"
)

// header is the stored state that belongs to no filter.
type header struct {
	index uint64 // of the last entry applied
	// removals hold the index at which a key was last removed, by a hash of its name,
	// so that WATCH notices a key that came and went without a record for each.
	removals [removalBuckets]uint64
	guards   map[Key]GuardConfig

	declared  map[Key]*Declared
	heartbeat int64 // the time of the last Heartbeat, or of the first declaration

	steady steadyTime // of the last entry that had one
	slots  *SlotTable
}

func (h *header) removal(key Key) *uint64 {
	return &h.removals[(crc32.ChecksumIEEE([]byte(key.Name))+uint32(key.DB))%removalBuckets]
}

func (h *header) setGuard(key Key, config GuardConfig) {
	if h.guards == nil {
		h.guards = map[Key]GuardConfig{}
	}
	h.guards[key] = config
}

func (h *header) setDeclared(key Key, d *Declared, now int64) {
	if len(h.declared) == 0 {
		h.declared, h.heartbeat = map[Key]*Declared{}, now
	}
	h.declared[key] = d
}

func (h *header) code(c *codec.Codec) {
	codec.Int(c, &h.index)
	for i := range h.removals {
		codec.Int(c, &h.removals[i])
	}
	keys := sortedKeys(h.guards)
	codec.List(c, &keys, func(key *Key) {
		key.code(c)
		config := h.guards[*key]
		config.code(c, DefaultGuardConfig.Audit)
		if c.Decoding() {
			h.setGuard(*key, config)
		}
	})
	if c.Section("declared", len(h.declared) > 0) {
		h.codeDeclared(c)
	}
	if c.Section("steady-time", h.steady != steadyTime{}) {
		codec.Int(c, &h.steady.now)
		codec.Int(c, &h.steady.skew)
	}
	if c.Section("slots", h.slots != nil) {
		codeSlotTable(c, &h.slots)
	}
}

func (h *header) codeDeclared(c *codec.Codec) {
	codec.Int(c, &h.heartbeat)
	keys := sortedKeys(h.declared)
	codec.List(c, &keys, func(key *Key) {
		key.code(c)
		if c.Decoding() {
			h.setDeclared(*key, new(Declared), h.heartbeat)
		}
		h.declared[*key].code(c)
	})
}

func sortedKeys[V any](m map[Key]V) []Key {
	return slices.SortedFunc(maps.Keys(m), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.DB, b.DB), cmp.Compare(a.Name, b.Name))
	})
}
