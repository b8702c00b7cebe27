package filter

import (
	"cmp"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/slab"
)

// header is the keyspace's own stored state.
type header struct {
	index uint64 // of the last entry applied
	// removals say when a key was last removed, by a hash of its name, so that
	// WATCH notices a key that came and went without a record for each.
	removals [1024]uint64
	guards   map[Key]GuardConfig
}

func (h *header) removal(key Key) *uint64 {
	return &h.removals[(crc32.ChecksumIEEE([]byte(key.Name))+uint32(key.DB))%uint32(len(h.removals))]
}

func (h *header) code(c *codec.Codec) {
	codec.Int(c, &h.index)
	for i := range h.removals {
		codec.Int(c, &h.removals[i])
	}
	keys := slices.SortedFunc(maps.Keys(h.guards), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.DB, b.DB), cmp.Compare(a.Name, b.Name))
	})
	codec.List(c, &keys, func(key *Key) {
		key.code(c)
		config := h.guards[*key]
		if config.code(c); c.Decoding() {
			h.setGuard(*key, config)
		}
	})
}

// record is all that is stored of a filter but its pages.
type record struct {
	*Filter
	staged    bool // it has no name yet
	bodyState []byte
	slabIDs   []uint64
}

func (r *record) code(c *codec.Codec) {
	c.Bool(&r.staged)
	key := r.Key()
	if key.code(c); c.Decoding() {
		r.setKey(key)
	}
	r.kind.code(c)
	codec.Int(c, &r.state)
	if r.state > Loading {
		c.FailUnknown("filter state", uint64(r.state))
	}
	c.Bool(&r.trusted)
	c.Bool(&r.addedTo)
	codec.Int(c, &r.deadline)
	codec.Int(c, &r.version)
	codec.Optional(c, &r.rare, func(rare *rare, c *codec.Codec) {
		codec.Optional(c, &rare.journal, (*journal).code)
		codec.Optional(c, &rare.load, (*load).code)
		codec.Optional(c, &rare.rebuilt, (*Rebuilt).code)
	})
	c.Bytes(&r.bodyState)
	codec.List(c, &r.slabIDs, func(id *uint64) { codec.Int(c, id) })
}

// encoder packs records into shared blocks, as a snapshot may hold millions.
type encoder struct {
	record
	room []byte // what is left of the last block
}

// encode returns the record of f, which has those slabs.
func (e *encoder) encode(f *Filter, slabs []*slab.Slab, staged bool) []byte {
	e.record = record{Filter: f, staged: staged, bodyState: f.body.AppendState(e.bodyState[:0]), slabIDs: e.slabIDs[:0]}
	for _, s := range slabs {
		e.slabIDs = append(e.slabIDs, s.ID)
	}
	const blockSize, usualSize = 8 << 10, 128
	if e.room != nil && cap(e.room) < usualSize { // a lone record needs no block
		e.room = make([]byte, 0, blockSize)
	}
	bytes := codec.Append(e.room, e.code)
	e.room = bytes[len(bytes):]
	return slices.Clip(bytes)
}

func decodeRecord(data []byte) (*record, error) {
	r := &record{Filter: new(Filter)}
	return r, codec.Decode(data, r.code)
}

// allocate gives a decoded filter its slabs, zeroed.
func (r *record) allocate(pool *slab.Pool) (err error) {
	if r.body, err = r.kind.restore(pool, r.bodyState); err != nil {
		return err
	}
	if j := r.readRare().journal; j != nil && j.end-j.start > uint64(len(r.slabIDs))*hashesPerSlab {
		err = codec.ErrMalformed
	} else if j != nil {
		err = j.allocate(pool, r.kind)
	}
	if err == nil && len(r.slabs()) != len(r.slabIDs) {
		err = codec.ErrMalformed
	}
	if err != nil {
		r.release()
	}
	return err
}

func (f *Filter) clone(pool *slab.Pool) (*Filter, error) {
	originals := f.slabs()
	twin, err := decodeRecord(new(encoder).encode(f, originals, false))
	if err == nil {
		err = twin.allocate(pool)
	}
	if err != nil {
		return nil, err
	}
	for i, s := range twin.slabs() {
		s.Write(0, originals[i].Bytes)
	}
	return twin.Filter, nil
}
