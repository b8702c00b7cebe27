// Package dump cuts a filter into the chunks of SCANDUMP, and turns such chunks
// back into mutations for LOADCHUNK. It does the same for the one payload of DUMP and RESTORE.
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
	// ErrChanged means that a write to the filter has failed its dump.
	ErrChanged = errors.New("the cuckoo filter was written to during the dump; start again from 0, or dump a COPY of it")
)

// Request asks for the chunk at an iterator. Iterator 0 begins a dump.
type Request struct {
	DB       uint8
	Name     []byte
	Kind     filter.Kind
	Iterator int64
	// Framed asks for frames even of an imported filter, and takes any kind of filter.
	Framed bool
}

// Chunk is one reply. Its iterator is 0 at the end, and its data is valid only while the view is open.
type Chunk struct {
	Iterator int64
	Data     []byte
}

// Next answers a request. Own is the session's last cursor, which Next updates.
func (cs *Cursors) Next(v filter.View, r Request, own *Cursor) (Chunk, error) {
	f, at := v.Get(r.DB, r.Name), place{murmur.Sum64A(r.Name, uint64(r.DB)), r.Iterator}
	part := Frame{Kind: r.Kind}
	if r.Framed && f != nil {
		part.Kind = f.Kind()
	}
	var err error
	if r.Iterator == 0 {
		err = cs.header(v, f, r.Framed, at, own, &part)
	} else {
		err = cs.nextChunk(v, f, at, own, &part)
	}
	if err != nil {
		return Chunk{}, err
	}
	if own.isNative() && !own.isOver() {
		part.ID = own.id
		return Chunk{own.iterator, part.Encode()}, nil
	}
	return Chunk{own.iterator, part.Payload}, nil
}

// checkComplete fails unless f holds every item that was added.
func checkComplete(f *filter.Filter) error {
	switch f.State() {
	case filter.Unbuilt:
		return filter.ErrUnbuilt
	case filter.Loading:
		return filter.ErrLoading
	default:
		return nil
	}
}

func (cs *Cursors) header(v filter.View, f *filter.Filter, framed bool, at place, own *Cursor, part *Frame) error {
	if err := f.Check(part.Kind); err != nil {
		return err
	}
	if err := checkComplete(f); err != nil {
		return err
	}
	s := stamp{filter: weak.Make(f), size: f.DumpSize(), layers: layersOf(f)}
	if part.Kind == filter.Cuckoo {
		s.revision = v.Revision(f)
	}
	header := v.DumpHeader(f)
	if framed && f.Imported() {
		header = f.AppendState(nil)
	}
	if framed || !f.Imported() {
		s.id = rand.Uint64() | 1
	}
	at.iterator = s.firstIterator()
	cursor := Cursor{place: at, stamp: s, paused: time.Now()}
	if err := cs.begin(cursor); err != nil {
		return err
	}
	*own, part.Payload, part.Folding = cursor, header, f.Folding()
	return nil
}

func (cs *Cursors) nextChunk(v filter.View, f *filter.Filter, at place, own *Cursor, part *Frame) (err error) {
	*own, err = cs.advance(at, *own, time.Now(), func(s stamp) (int, error) {
		if err := s.check(v, f); err != nil {
			return 0, err
		}
		if offset := uint64(at.iterator - s.firstIterator()); offset < s.size {
			rest := s.layers.bytes(f, offset)
			part.Position, part.Payload = offset+1, rest[:min(len(rest), maxChunkSize)]
		}
		return len(part.Payload), nil
	})
	return cmp.Or(f.Check(part.Kind), err)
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
		return ErrChanged
	}
	return nil
}
