package filter

import (
	"slices"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/slab"
)

// record is all that is stored of a filter but its pages:
//
//	staged | key | kind | state | trusted | addedTo | deadline | version |
//	extras? (rebuild? | load? | rebuilt? | folding?) | the body's state | the ids of its slabs
type record struct {
	*Filter
	staged    bool // it has no name yet
	bodyState []byte
	slabIDs   []uint64
}

func (e *extras) code(c *codec.Codec) {
	codec.Optional(c, &e.rebuild, (*rebuildState).code)
	codec.Optional(c, &e.load, (*load).code)
	codec.Optional(c, &e.rebuilt, (*Rebuilt).code)
	e.folding.Code(c, "folding")
}

func (r *record) code(c *codec.Codec) {
	c.Bool(&r.staged)
	key := r.Key()
	key.code(c)
	if c.Decoding() {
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
	codec.Optional(c, &r.extras, (*extras).code)
	c.Bytes(&r.bodyState)
	codec.List(c, &r.slabIDs, func(id *uint64) { codec.Int(c, id) })
}

// encoder packs records into shared blocks, as a snapshot may hold millions.
type encoder struct {
	record
	spare []byte // what is left of the last block
}

// encode returns the record of f, which has those slabs.
func (e *encoder) encode(f *Filter, slabs []*slab.Slab, staged bool) []byte {
	e.record = record{Filter: f, staged: staged, bodyState: f.body.AppendState(e.bodyState[:0]), slabIDs: e.slabIDs[:0]}
	for _, s := range slabs {
		e.slabIDs = append(e.slabIDs, s.ID)
	}
	const blockSize, usualSize = 8 << 10, 128
	if e.spare != nil && cap(e.spare) < usualSize { // the first record may be the only one, and gets no block
		e.spare = make([]byte, 0, blockSize)
	}
	bytes := codec.Append(e.spare, e.code)
	e.spare = bytes[len(bytes):]
	return slices.Clip(bytes)
}

func decodeRecord(data []byte) (record, error) {
	r := record{Filter: new(Filter)}
	err := codec.Decode(data, r.code)
	return r, err
}

// allocate gives a decoded filter its slabs, zeroed.
func (r *record) allocate(pool *slab.Pool) error {
	rebuild := r.rebuild()
	if rebuild != nil && rebuild.journal.end-rebuild.journal.start > uint64(len(r.slabIDs))*hashesPerSlab {
		return codec.ErrMalformed
	}
	body, err := kinds[r.kind].restore(pool, r.bodyState)
	if err != nil {
		return err
	}
	r.body = body
	if rebuild != nil {
		err = rebuild.allocate(pool, r.kind)
	}
	if err == nil && len(r.slabs()) != len(r.slabIDs) {
		err = codec.ErrMalformed
	}
	if err != nil {
		r.free()
	}
	return err
}

// clone copies a filter by way of its record, so that no stored field can be forgotten.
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
