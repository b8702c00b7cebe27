package cuckoo

import "github.com/weir/weir/internal/slab"

// Hosted is a filter as the weir server keeps it: in memory that is counted
// against a limit and stored page by page. Other programs have no use for it, and
// it may change in any release.
//
// The zero value is ready for one call of Create, CreateShort, Restore or Import.
type Hosted struct{ Filter }

// Create makes an empty filter whose memory comes from pool.
func (h *Hosted) Create(pool *slab.Pool, cfg Config) error {
	return h.create(pool, cfg.withErrorRate())
}

// CreateShort is Create, except that no ErrorRate means 16-bit fingerprints.
// Log entries of the first release must replay that way.
func (h *Hosted) CreateShort(pool *slab.Pool, cfg Config) error { return h.create(pool, cfg) }

// Restore makes the filter that [Filter.AppendState] described, with zeroed Slabs
// for the caller to fill. Neither the record nor those bytes need be trusted.
func (h *Hosted) Restore(pool *slab.Pool, record []byte) error {
	b, err := decodeState(record)
	if err != nil {
		return err
	}
	return h.build(pool, b)
}

// Import makes the filter that a RedisBloom dump's header describes. Its Slabs are
// zeroed, and in order they take exactly the rest of the dump.
func (h *Hosted) Import(pool *slab.Pool, header []byte) error {
	b, err := decodeImported(header)
	if err != nil {
		return err
	}
	return h.build(pool, b)
}

// RedisBloomHeader returns an imported filter's CF.SCANDUMP header, or else nil.
func (h *Hosted) RedisBloomHeader() []byte { return h.redisBloomHeader() }

// SetDoubling says whether an expansion of 1 turns to doubling, as [Config.Expansion]
// describes. At first it does not, because log entries of the first release must
// replay without it. The choice is not part of the state.
func (h *Hosted) SetDoubling(doubling bool) { h.doubling = doubling }

// Slabs returns each table's memory, oldest first.
func (h *Hosted) Slabs() []*slab.Slab { return h.slabs() }

// Release gives the filter's memory back to its pool. It must not be used again.
func (h *Hosted) Release() { h.release() }
