package protocol

import (
	"errors"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/weir/weir/filter"
)

// docs/migrating.md states these.
const (
	maxDumpCursors = 1 << 14
	maxDumpPause   = 5 * time.Minute
)

var (
	errDumpUnknown = errors.New("no dump of this key is at that iterator; start again from 0")
	errDumpOverlap = errors.New("the key has changed since an unfinished dump of it began; " +
		"dump a COPY of it, or wait until that dump ends or has been idle for 5 minutes")
	errTooManyDumps = errors.New("too many dumps are unfinished; each is dropped once it has been idle for 5 minutes")
)

// dumpStamp is what a dump's header described.
type dumpStamp struct {
	filter   weak.Pointer[filter.Filter]
	revision filter.Revision // of a cuckoo filter
	size     uint64
	id       uint64 // of a native filter's dump
}

func (s dumpStamp) isNative() bool { return s.id != 0 }

// dumpPlace is all that a request says of the dump that it continues.
type dumpPlace struct {
	keyHash  uint64
	iterator int64
}

// dumpCursor is a dump that awaits its next request.
type dumpCursor struct {
	dumpPlace
	dumpStamp
	paused time.Time
}

// dumps remembers those in progress. A client with a pool may send each request
// on another connection, and RedisBloom's iterators do not tell two dumps apart.
// So all of a key's dumps in that format have one stamp, and any cursor will do.
type dumps struct {
	mu      sync.Mutex
	cursors []dumpCursor // oldest first
}

func (d *dumps) begin(cursor dumpCursor) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.expire(cursor.paused)
	if !cursor.isNative() && slices.ContainsFunc(d.cursors, func(c dumpCursor) bool {
		return c.keyHash == cursor.keyHash && !c.isNative() && c.dumpStamp != cursor.dumpStamp
	}) {
		return errDumpOverlap
	}
	if len(d.cursors) == maxDumpCursors {
		// Any other dump, if forgotten, could go on with a later one's cursor.
		i := slices.IndexFunc(d.cursors, dumpCursor.isNative)
		if i < 0 {
			return errTooManyDumps
		}
		d.cursors = slices.Delete(d.cursors, i, i+1)
	}
	d.cursors = append(d.cursors, cursor)
	return nil
}

// advance moves the dump at a place on by the size of the chunk that step finds.
// An error or an empty chunk ends it. Own is the connection's last cursor.
func (d *dumps) advance(place dumpPlace, own dumpCursor, now time.Time, step func(dumpStamp) (int, error)) (dumpCursor, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.expire(now)
	i := slices.IndexFunc(d.cursors, func(c dumpCursor) bool { return c.dumpPlace == place })
	if i < 0 {
		return dumpCursor{}, errDumpUnknown
	}
	cursor := d.cursors[i]
	if own.dumpPlace == place && own.dumpStamp != cursor.dumpStamp { // its dump may have expired
		return dumpCursor{}, errDumpUnknown
	}
	d.cursors = slices.Delete(d.cursors, i, i+1)
	size, err := step(cursor.dumpStamp)
	if err != nil || size == 0 {
		return dumpCursor{}, err
	}
	cursor.iterator, cursor.paused = cursor.iterator+int64(size), now
	d.cursors = append(d.cursors, cursor)
	return cursor, nil
}

func (d *dumps) expire(now time.Time) {
	for len(d.cursors) > 0 && now.Sub(d.cursors[0].paused) > maxDumpPause {
		d.cursors = d.cursors[1:]
	}
}
