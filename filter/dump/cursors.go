package dump

import (
	"errors"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/weir/weir/filter"
)

// docs/dumps.md states these.
const (
	maxCursors = 1 << 14
	maxPause   = 5 * time.Minute
)

var (
	errUnknown = errors.New("no dump of this key is at that iterator; start again from 0")
	errOverlap = errors.New("the key has changed since an unfinished dump of it began; " +
		"dump a COPY of it, or wait until that dump ends or has been idle for 5 minutes")
	errAmbiguous = errors.New("an earlier dump of this key stopped at that iterator; " +
		"start again from 0 and stay on one connection, or dump a COPY of the key")
	errTooMany = errors.New("too many dumps are unfinished; each is dropped once it has been idle for 5 minutes")
)

// A stamp is what a dump's header described.
type stamp struct {
	filter   weak.Pointer[filter.Filter]
	revision filter.Revision // of a cuckoo filter
	size     uint64
	id       uint64 // of a native filter's dump
	layers   *windowLayers
}

func (s stamp) isNative() bool { return s.id != 0 }

// A place is all that a request says of the dump that it continues.
type place struct {
	keyHash  uint64
	iterator int64
}

// Cursor is a dump that awaits its next request. A session keeps the last that
// it was given, as evidence of which dump is its own. The zero Cursor is no dump.
type Cursor struct {
	place // its iterator is 0 once the dump is over
	stamp
	// previous is the iterator of the last request, which comes again if its reply was lost.
	previous int64
	paused   time.Time
}

func (c Cursor) awaits(p place) bool { return c.place == p }

func (c Cursor) answered(p place) bool { return place{c.keyHash, c.previous} == p }

func (c Cursor) expects(p place) bool { return c.awaits(p) || c.answered(p) }

func (c Cursor) isOver() bool { return c.iterator == 0 }

// Cursors remembers the dumps in progress. Its zero value is ready, and it is safe for concurrent use.
//
// A client with a pool may send each request on another connection, and
// RedisBloom's iterators do not tell two dumps apart. So all of a key's
// unfinished dumps in that format have one stamp, and any of their cursors will
// do. Where a dump with another stamp once stopped, its client may yet come
// back, so only a session that can show the right cursor gets past that place.
type Cursors struct {
	mu        sync.Mutex
	recent    []Cursor // oldest first
	abandoned []Cursor // in RedisBloom's format, and left unfinished for too long
}

func (cs *Cursors) begin(cursor Cursor) error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.expire(cursor.paused)
	overlaps := func(c Cursor) bool {
		return c.keyHash == cursor.keyHash && !c.isNative() && !c.isOver() && c.stamp != cursor.stamp
	}
	if !cursor.isNative() && slices.ContainsFunc(cs.recent, overlaps) {
		return errOverlap
	}
	if len(cs.recent) == maxCursors {
		// Any other dump, if forgotten, could go on with a later one's cursor.
		i := slices.IndexFunc(cs.recent, Cursor.isOver)
		if i < 0 {
			i = slices.IndexFunc(cs.recent, Cursor.isNative)
		}
		if i < 0 {
			return errTooMany
		}
		cs.recent = slices.Delete(cs.recent, i, i+1)
	}
	cs.recent = append(cs.recent, cursor)
	return nil
}

// advance moves the dump at a place on by the size of the chunk that step finds.
// An error or an empty chunk ends the dump. Own is the session's last cursor.
func (cs *Cursors) advance(p place, own Cursor, now time.Time, step func(stamp) (int, error)) (Cursor, error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.expire(now)
	i, err := cs.find(p, own)
	if err != nil {
		return own, err
	}
	cursor := cs.recent[i]
	size, err := step(cursor.stamp)
	cursor.iterator, cursor.previous, cursor.paused = 0, p.iterator, now
	if err == nil && size > 0 {
		cursor.iterator = p.iterator + int64(size)
	}
	cs.recent = append(slices.Delete(cs.recent, i, i+1), cursor)
	return cursor, err
}

// find returns the index of the cursor that a request continues or repeats.
func (cs *Cursors) find(p place, own Cursor) (int, error) {
	isOwn := own.expects(p)
	fits := func(c Cursor) bool { return !isOwn || c.stamp == own.stamp }
	i := slices.IndexFunc(cs.recent, func(c Cursor) bool { return c.awaits(p) && fits(c) })
	if i < 0 {
		i = slices.IndexFunc(cs.recent, func(c Cursor) bool { return c.answered(p) && fits(c) })
	}
	if i < 0 {
		return 0, errUnknown
	}
	rival := func(c Cursor) bool { return c.expects(p) && c.stamp != cs.recent[i].stamp }
	if !isOwn && (slices.ContainsFunc(cs.recent, rival) || slices.ContainsFunc(cs.abandoned, rival)) {
		return 0, errAmbiguous
	}
	return i, nil
}

func (cs *Cursors) expire(now time.Time) {
	for len(cs.recent) > 0 && now.Sub(cs.recent[0].paused) > maxPause {
		if c := cs.recent[0]; !c.isNative() && !c.isOver() {
			cs.abandoned = append(cs.abandoned, c)
		}
		cs.recent = cs.recent[1:]
	}
	cs.abandoned = cs.abandoned[max(0, len(cs.abandoned)-maxCursors):]
}
