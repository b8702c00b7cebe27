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
	errDumpUnknown   = errors.New("no dump of this key is at that iterator; start again from 0")
	errDumpAmbiguous = errors.New("several dumps of this key are at that iterator; start again from 0, and stay on one connection")
)

// dumpStamp is what a dump's header described.
type dumpStamp struct {
	filter   weak.Pointer[filter.Filter]
	revision filter.Revision // of a cuckoo filter
	size     uint64
	id       uint64 // of a native filter's dump
}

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

// dumps remembers those in progress. RedisBloom's iterator has no room for a
// stamp, and a client with a pool may send each request on another connection.
type dumps struct {
	mu      sync.Mutex
	cursors []dumpCursor // oldest first
}

func (d *dumps) pause(cursor dumpCursor) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.cursors) == maxDumpCursors {
		d.cursors = d.cursors[1:]
	}
	d.cursors = append(d.cursors, cursor)
}

// resume takes out the dump at a place. Own is the last that the connection paused.
func (d *dumps) resume(place dumpPlace, own dumpCursor, now time.Time) (dumpStamp, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(d.cursors) > 0 && now.Sub(d.cursors[0].paused) > maxDumpPause {
		d.cursors = d.cursors[1:]
	}
	if i := slices.Index(d.cursors, own); i >= 0 && own.dumpPlace == place {
		d.cursors = slices.Delete(d.cursors, i, i+1)
		// A pool may have lent this connection to a later dump of the Bloom
		// filter, which would silently lack its last layers if it ended with ours.
		if d.find(place, func(s dumpStamp) bool { return s.outgrows(own.dumpStamp) }) >= 0 {
			return dumpStamp{}, errDumpAmbiguous
		}
		return own.dumpStamp, nil
	}
	i := d.find(place, func(dumpStamp) bool { return true })
	if i < 0 {
		return dumpStamp{}, errDumpUnknown
	}
	stamp := d.cursors[i].dumpStamp
	if d.find(place, func(s dumpStamp) bool { return s != stamp }) >= 0 {
		return dumpStamp{}, errDumpAmbiguous
	}
	d.cursors = slices.Delete(d.cursors, i, i+1)
	return stamp, nil
}

func (d *dumps) find(place dumpPlace, wanted func(dumpStamp) bool) int {
	return slices.IndexFunc(d.cursors, func(c dumpCursor) bool { return c.dumpPlace == place && wanted(c.dumpStamp) })
}

func (s dumpStamp) outgrows(older dumpStamp) bool {
	return s.filter == older.filter && s.revision == older.revision && s.size > older.size
}
