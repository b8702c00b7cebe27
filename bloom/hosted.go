package bloom

import (
	"unsafe"

	"github.com/weir/weir/internal/prefetch"
	"github.com/weir/weir/internal/slab"
)

// Hosted is a filter as the weir server keeps it: in memory that is counted
// against a limit and stored page by page. Other programs have no use for it, and
// it may change in any release.
//
// The zero value is ready for one call of Create, CreateWindow, Restore or Import.
type Hosted struct{ Filter }

// Create makes an empty filter whose memory comes from pool.
func (h *Hosted) Create(pool *slab.Pool, config Config) error { return h.create(pool, config) }

// Restore makes the filter that wrote record with [Filter.AppendState], but with
// zeroed bits: fill Slabs before using it. The record need not be trusted, as long
// as there is a pool to limit its memory.
func (h *Hosted) Restore(pool *slab.Pool, record []byte) error {
	s, err := decodeState(record)
	if err != nil {
		return err
	}
	if s.window != nil {
		return h.buildWindow(pool, &s)
	}
	return h.build(pool, s.config, s.origin, s.shapes...)
}

// Import makes the filter that a RedisBloom dump's header describes, with zeroed
// bits: fill Slabs in order with the rest of the dump. An error wraps
// [ErrBadHeader], [ErrOldLayout] or [ErrNoMemory].
func (h *Hosted) Import(pool *slab.Pool, header []byte) error {
	s, err := decodeImported(header)
	if err != nil {
		return err
	}
	return h.build(pool, s.config, s.origin, s.shapes...)
}

// RedisBloomHeader returns the header with which RedisBloom loads an imported
// filter's Slabs. It is nil for a native filter.
func (h *Hosted) RedisBloomHeader() []byte { return h.redisBloomHeader() }

// AddHashes is [Filter.AddHashes], except that an expansion of 1 never turns to
// doubling. Log entries of the first release must replay that way.
func (h *Hosted) AddHashes(hashes []Hash, added []bool) (done int, err error) {
	return h.addHashes(hashes, added, neverDouble)
}

// AddHashesDoubling is [Filter.AddHashes].
func (h *Hosted) AddHashesDoubling(hashes []Hash, added []bool) (done int, err error) {
	return h.addHashes(hashes, added, doubleWhenDeep)
}

// PrefetchHeader starts loading what [Filter.Prefetch] must read first.
func (h *Hosted) PrefetchHeader() { prefetch.At(unsafe.Pointer(h.newest().slab)) }

// Size is the bytes that the filter has taken from its pool.
func (h *Hosted) Size() int64 { return h.Filter.Size() + h.window().charge() }

// Slabs returns the memory of each layer, oldest first.
func (h *Hosted) Slabs() []*slab.Slab { return h.slabs() }

// Release gives the memory back to the pool. The filter must not be used again.
func (h *Hosted) Release() { h.release() }
