package filter

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/slab"
)

// Reasons for refusing a chunk of a dump.
var (
	ErrChunkOffset  = errors.New("the chunk starts outside the filter")
	ErrChunkSize    = errors.New("the chunk runs past the end of its layer")
	ErrChunkForeign = errors.New("the chunk belongs to another dump")
	ErrChunkLate    = errors.New("the filter is already complete, and the chunk differs from what it holds")
	ErrChunkGaps    = errors.New("the chunks so far leave too many gaps; send them in order")
)

// load is a dump that is arriving.
type load struct {
	dump    uint64
	missing []span // in order
}

type span struct{ from, to uint64 }

func (l *load) code(c *codec.Codec) {
	c.Word(&l.dump)
	codec.List(c, &l.missing, func(s *span) {
		codec.Int(c, &s.from)
		codec.Int(c, &s.to)
	})
}

// arrived notes a chunk, unless that would leave too many gaps.
func (l *load) arrived(chunk span) error {
	first, _ := slices.BinarySearchFunc(l.missing, chunk.from, func(s span, from uint64) int {
		if s.to <= from {
			return -1
		}
		return 1
	})
	var rest []span
	end := first
	for ; end < len(l.missing) && l.missing[end].from < chunk.to; end++ {
		s := l.missing[end]
		if s.from < chunk.from {
			rest = append(rest, span{s.from, chunk.from})
		}
		if s.to > chunk.to {
			rest = append(rest, span{chunk.to, s.to})
		}
	}
	if len(l.missing)-(end-first)+len(rest) > maxGaps {
		return ErrChunkGaps
	}
	l.missing = slices.Replace(l.missing, first, end, rest...)
	return nil
}

// LoadHeader creates a filter from the start of a dump. It is Loading until all its bytes have arrived.
type LoadHeader struct {
	Key  Key
	Kind Kind
	// Dump identifies one of weir's own dumps. With 0, Header is RedisBloom's.
	Dump    uint64
	Header  []byte
	Folding Folding
}

func (*LoadHeader) op() op { return opLoadHeader }

func (m *LoadHeader) level() Level {
	if m.Kind == Bloom && m.Dump != 0 && bloom.HasWindow(m.Header) {
		return SecondLevel
	}
	return max(kinds[m.Kind].level, m.Folding.level())
}

func (m *LoadHeader) code(c *codec.Codec) {
	m.Key.code(c)
	m.Kind.code(c)
	c.Word(&m.Dump)
	c.Bytes(&m.Header)
	m.Folding.Code(c, "load-folding")
}

func (m *LoadHeader) apply(tx *Tx) Result {
	if err := tx.vacant(m.Key, m.Kind); err != nil {
		return Result{Err: err}
	}
	f, err := m.newFilter(tx)
	if err != nil {
		return Result{Err: err}
	}
	f.state, f.ensureExtras().load = Loading, &load{dump: m.Dump, missing: []span{{0, f.DumpSize()}}}
	tx.put(m.Key, f)
	return Result{}
}

// newFilter returns the filter that the header describes, with no name and with all its bytes zero.
func (m *LoadHeader) newFilter(tx *Tx) (*Filter, error) {
	body, err := m.newBody(&tx.ks.memory.pool)
	if err != nil {
		return nil, err
	}
	f := &Filter{body: body, kind: m.Kind, addedTo: true}
	f.setFolding(m.Folding)
	tx.adoptWindow(f)
	return f, nil
}

func (m *LoadHeader) newBody(pool *slab.Pool) (body, error) {
	if m.Dump == 0 {
		return kinds[m.Kind].fromRedisBloom(pool, m.Header)
	}
	return kinds[m.Kind].restore(pool, m.Header)
}

// LayerSizes checks the header, and returns the bytes in each of its layers. It allocates none of them.
func (m *LoadHeader) LayerSizes() (sizes []int, _ error) {
	_, err := m.newBody(&slab.Pool{Limit: math.MaxInt64, Supply: func(size int) []byte {
		sizes = append(sizes, size)
		return nil
	}})
	return sizes, err
}

// LoadChunk stores part of a dump's bytes. Chunks may come in any order, and twice.
type LoadChunk struct {
	Key    Key
	Kind   Kind
	Dump   uint64
	Offset uint64
	Bytes  []byte
}

func (*LoadChunk) op() op { return opLoadChunk }

func (m *LoadChunk) level() Level { return kinds[m.Kind].level }

func (m *LoadChunk) code(c *codec.Codec) {
	m.Key.code(c)
	m.Kind.code(c)
	c.Word(&m.Dump)
	codec.Int(c, &m.Offset)
	c.Bytes(&m.Bytes)
}

func (m *LoadChunk) apply(tx *Tx) Result {
	f := tx.At(m.Key)
	if err := f.Check(m.Kind); err != nil {
		return Result{Err: err}
	}
	return Result{Err: m.store(tx, f)}
}

func (m *LoadChunk) store(tx *Tx, f *Filter) error {
	s, offset := f.locate(m.Offset)
	switch {
	case s == nil:
		return ErrChunkOffset
	case len(m.Bytes) > len(s.Bytes[offset:]):
		return ErrChunkSize
	case f.state != Loading:
		// Storing it could wipe out adds, but a client may be repeating its last chunk.
		if !bytes.HasPrefix(s.Bytes[offset:], m.Bytes) {
			return ErrChunkLate
		}
		return nil
	case m.Dump != f.extras.load.dump:
		return ErrChunkForeign
	}
	if err := f.extras.load.arrived(span{m.Offset, m.Offset + uint64(len(m.Bytes))}); err != nil {
		return err
	}
	s.Write(offset, m.Bytes)
	if len(f.extras.load.missing) == 0 {
		f.state, f.extras.load = Ready, nil
		tx.ks.turns.update(f)
	}
	tx.wrote(f)
	return nil
}

// locate finds an offset into the filter's slabs laid end to end.
func (f *Filter) locate(offset uint64) (*slab.Slab, uint64) {
	for _, s := range f.body.Slabs() {
		if offset < uint64(len(s.Bytes)) {
			return s, offset
		}
		offset -= uint64(len(s.Bytes))
	}
	return nil, 0
}

// DumpHeader is what LoadHeader needs to create the filter again.
func (f *Filter) DumpHeader() []byte {
	if f.Imported() {
		return f.body.RedisBloomHeader()
	}
	return f.body.AppendState(nil)
}

// DumpSize is the number of bytes that follow the header.
func (f *Filter) DumpSize() (size uint64) {
	for _, s := range f.body.Slabs() {
		size += uint64(len(s.Bytes))
	}
	return size
}

// DumpBytes returns those bytes from offset to the end of its layer.
func (f *Filter) DumpBytes(offset uint64) []byte {
	if s, offset := f.locate(offset); s != nil {
		return s.Bytes[offset:]
	}
	return nil
}

// Revision changes with every write to a filter, and now and then without one.
type Revision struct {
	version uint64
	// One entry can write to a filter both before and after a read that rides in it.
	mutationsLeft int
}

// Revision returns the filter's present one.
func (v View) Revision(f *Filter) Revision {
	if f.version == v.Index() {
		return Revision{f.version, len(v.ks.tx.pending)}
	}
	return Revision{version: f.version}
}
