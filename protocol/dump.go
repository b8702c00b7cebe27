package protocol

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"time"
	"weak"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/murmur"
)

// A dump holds every item added before it began, or fails. A Bloom filter's
// bits are only ever set, so its dump can go on beside writes, as far as the
// layers that its header named. A cuckoo filter moves fingerprints, perhaps
// into a chunk already sent, so any write fails its dump.

const (
	maxChunkSize = 16 << 20
	// A native dump's iterators start at a number of its own from here up. They
	// lie outside any filter of RedisBloom's, and are exact in a float64.
	firstNativeIterator = 1 << 52
)

var (
	errDumpReplaced = errors.New("the key was replaced during the dump; start again from 0")
	errDumpChanged  = errors.New("the cuckoo filter was written to during the dump; start again from 0, or dump a COPY of it")
)

func dumpCommands() []*command {
	return []*command{{
		usage:   "BF.SCANDUMP key iterator",
		summary: "Returns the next iterator and chunk of a dump, which starts and ends with iterator 0. Adds may go on meanwhile.",
		read:    scanDump(filter.Bloom),
	}, {
		usage:   "BF.LOADCHUNK key iterator data",
		summary: "Loads one reply of `BF.SCANDUMP`, weir's or RedisBloom's. Lookups fail until all have arrived.",
		write:   planLoad(filter.Bloom), reply: replyBloomLoad(),
	}, {
		usage:   "CF.SCANDUMP key iterator",
		summary: "The same for a cuckoo filter. It fails if the filter is written to meanwhile.",
		read:    scanDump(filter.Cuckoo),
	}, {
		usage:   "CF.LOADCHUNK key iterator data",
		summary: "Loads one reply of `CF.SCANDUMP`, weir's or RedisBloom's. Lookups fail until all have arrived.",
		write:   planLoad(filter.Cuckoo), reply: replyCuckooLoad(),
	}}
}

func scanDump(kind filter.Kind) readHandler {
	return func(c *client, v filter.View, args [][]byte) error {
		f := v.Get(c.db, args[1])
		iterator, err := parseInt(args[2])
		switch {
		case kind == filter.Cuckoo && (err != nil || iterator < 0):
			return errBadPosition
		case err != nil:
			return replyError("Second argument must be numeric")
		}
		place := dumpPlace{murmur.Sum64A(args[1], uint64(c.db)), iterator}
		if iterator == 0 {
			return c.beginDump(v, f, kind, place)
		}
		return c.continueDump(v, f, kind, place)
	}
}

// firstIterator is the one that comes with the header. Each later one adds the length of its chunk's bytes.
func (s dumpStamp) firstIterator() int64 {
	if !s.isNative() {
		return 1
	}
	return firstNativeIterator + int64(s.id%(firstNativeIterator/2))
}

func (c *client) beginDump(v filter.View, f *filter.Filter, kind filter.Kind, place dumpPlace) error {
	switch err := f.Check(kind); {
	case err != nil:
		return err
	case f.State() == filter.Unbuilt:
		return filter.ErrUnbuilt
	case f.State() == filter.Loading:
		return filter.ErrLoading
	}
	stamp := dumpStamp{filter: weak.Make(f), size: f.DumpSize()}
	if kind == filter.Cuckoo {
		stamp.revision = v.Revision(f)
	}
	if !f.Imported() {
		stamp.id = rand.Uint64() | 1
	}
	place.iterator = stamp.firstIterator()
	cursor := dumpCursor{place, stamp, time.Now()}
	if err := c.server.dumps.begin(cursor); err != nil {
		return err
	}
	c.dump = cursor
	c.sendChunk(dumpFrame{kind: kind, payload: f.DumpHeader()})
	return nil
}

func (c *client) continueDump(v filter.View, f *filter.Filter, kind filter.Kind, place dumpPlace) (err error) {
	frame, missing := dumpFrame{kind: kind}, f.Check(kind)
	c.dump, err = c.server.dumps.advance(place, c.dump, time.Now(), func(stamp dumpStamp) (int, error) {
		if err := stamp.check(v, f); err != nil {
			return 0, err
		}
		if offset := uint64(place.iterator - stamp.firstIterator()); offset < stamp.size {
			rest := f.DumpBytes(offset)
			frame.position, frame.payload = offset+1, rest[:min(len(rest), maxChunkSize)]
		}
		return len(frame.payload), nil
	})
	if err = cmp.Or(missing, err); err == nil {
		c.sendChunk(frame)
	}
	return err
}

// check fails unless the dump can go on with f, which may be nil.
func (s dumpStamp) check(v filter.View, f *filter.Filter) error {
	switch {
	case f == nil || f != s.filter.Value():
		return errDumpReplaced
	case f.Is(filter.Cuckoo) && v.Revision(f) != s.revision:
		return errDumpChanged
	}
	return nil
}

// sendChunk replies with the connection's cursor, which is zero at the end of a dump.
func (c *client) sendChunk(frame dumpFrame) {
	c.out.Array(2)
	c.out.Int(c.dump.iterator)
	switch frame.id = c.dump.id; {
	case c.dump.iterator == 0 && frame.kind == filter.Cuckoo:
		c.out.Null()
	case c.dump.isNative():
		c.out.Bulk(frame.encode())
	default:
		c.out.Bulk(frame.payload)
	}
}
