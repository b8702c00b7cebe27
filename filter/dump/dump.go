// Package dump cuts a filter into the chunks of SCANDUMP, and turns such chunks
// back into mutations for LOADCHUNK.
//
//	iterator 0 -> header -> chunk -> ... -> chunk -> iterator 0
//
// A dump holds every item added before it began, or fails. A Bloom filter's
// bits are only ever set, so its dump can go on beside writes, as far as the
// layers that its header named. A cuckoo filter moves fingerprints, perhaps
// into a chunk already sent, so any write fails its dump.
//
// A native filter's chunks are frames that name their dump. A filter imported
// from RedisBloom is dumped in RedisBloom's format, so that it can go back.
package dump

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"time"
	"weak"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/murmur"
)

const maxChunkSize = 16 << 20

// FirstNativeIterator is where native dumps' iterators start, each dump's at a number
// of its own. They lie outside any filter of RedisBloom's, and are exact in a float64.
const FirstNativeIterator = 1 << 52

var (
	errReplaced = errors.New("the key was replaced during the dump; start again from 0")
	errChanged  = errors.New("the cuckoo filter was written to during the dump; start again from 0, or dump a COPY of it")
)

// Request asks for the chunk at an iterator. Iterator 0 begins a dump.
type Request struct {
	DB       uint8
	Name     []byte
	Kind     filter.Kind
	Iterator int64
}

// Chunk is one reply. Its iterator is 0 at the end, and its data is valid only while the view is open.
type Chunk struct {
	Iterator int64
	Data     []byte
}

// Next answers a request. Own is the session's last cursor, which Next updates.
func (cs *Cursors) Next(v filter.View, r Request, own *Cursor) (Chunk, error) {
	f, at := v.Get(r.DB, r.Name), place{murmur.Sum64A(r.Name, uint64(r.DB)), r.Iterator}
	next := cs.nextChunk
	if r.Iterator == 0 {
		next = cs.header
	}
	part := frame{kind: r.Kind}
	if err := next(v, f, at, own, &part); err != nil {
		return Chunk{}, err
	}
	if own.isNative() && !own.isOver() {
		part.id = own.id
		return Chunk{own.iterator, part.encode()}, nil
	}
	return Chunk{own.iterator, part.payload}, nil
}

func (cs *Cursors) header(v filter.View, f *filter.Filter, at place, own *Cursor, part *frame) error {
	switch err := f.Check(part.kind); {
	case err != nil:
		return err
	case f.State() == filter.Unbuilt:
		return filter.ErrUnbuilt
	case f.State() == filter.Loading:
		return filter.ErrLoading
	}
	s := stamp{filter: weak.Make(f), size: f.DumpSize(), layers: layersOf(f)}
	if part.kind == filter.Cuckoo {
		s.revision = v.Revision(f)
	}
	if !f.Imported() {
		s.id = rand.Uint64() | 1
	}
	at.iterator = s.firstIterator()
	cursor := Cursor{place: at, stamp: s, paused: time.Now()}
	if err := cs.begin(cursor); err != nil {
		return err
	}
	*own, part.payload, part.folding = cursor, f.DumpHeader(), f.Folding()
	return nil
}

func (cs *Cursors) nextChunk(v filter.View, f *filter.Filter, at place, own *Cursor, part *frame) (err error) {
	*own, err = cs.advance(at, *own, time.Now(), func(s stamp) (int, error) {
		if err := s.check(v, f); err != nil {
			return 0, err
		}
		if offset := uint64(at.iterator - s.firstIterator()); offset < s.size {
			rest := s.layers.bytes(f, offset)
			part.position, part.payload = offset+1, rest[:min(len(rest), maxChunkSize)]
		}
		return len(part.payload), nil
	})
	return cmp.Or(f.Check(part.kind), err)
}

// firstIterator is the one that comes with the header. Each later one adds the length of its chunk's bytes.
func (s stamp) firstIterator() int64 {
	if !s.isNative() {
		return 1
	}
	return FirstNativeIterator + int64(s.id%(FirstNativeIterator/2))
}

// check fails unless the dump can go on with f, which may be nil.
func (s stamp) check(v filter.View, f *filter.Filter) error {
	switch {
	case f == nil || f != s.filter.Value():
		return errReplaced
	case f.Is(filter.Cuckoo) && v.Revision(f) != s.revision:
		return errChanged
	}
	return nil
}
