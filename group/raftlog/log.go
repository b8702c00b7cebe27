// Package raftlog stores Raft's log, and answers Raft's questions about it without touching the disk.
//
// Raft asks from inside its loop, under the lock that heartbeats need too. So a
// [Log] keeps in memory the term, type and size of every entry, and the data of
// the last few:
//
//	          base                                   last
//	on disk:   |  entry  entry  entry  entry  entry  entry
//	metadata:  *    *      *      *      *      *      *
//	cache:                             entry  entry  entry
//
// Raft cannot be told to ask again later: it panics at any error from Entries
// but ErrCompacted, which makes it send a whole snapshot. But it never looks
// inside a stored entry's data, and only counts its bytes. So for an entry that
// is not cached, [Log.Entries] returns a placeholder with the right index,
// term, type and size. Whoever takes entries from Raft, to send or to apply
// them, must first pass them through [Fill], outside the lock.
//
// A [Writer] changes the disk, and [Log.Append] follows once that is durable.
// Neither type is safe for concurrent use.
package raftlog

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/persist"
)

// entryOverhead is about what an entry costs in memory beside its data.
const entryOverhead = 128

// Log describes the entries that are on disk. It has the methods of [raft.Storage] that concern entries.
type Log struct {
	// base is the index of the entry before the first, and metadata[0] describes that entry.
	base     uint64
	metadata []metadata

	cache     []*raftpb.Entry // the last entries
	cacheSize uint64
	zeros     []byte // shared by all placeholders, as their data
}

type metadata struct {
	term uint64
	// end is a running total of sizes, so that the size of a range is one subtraction.
	end  uint64
	kind uint8
}

// Load reads the log that goes with a snapshot at that index and term. If the
// first stored entry is no later than the snapshot, it serves as the base.
func Load(disk Disk, index, term, cacheSize uint64) (*Log, error) {
	l, first := &Log{cacheSize: cacheSize}, true
	l.Reset(index, term)
	err := read(disk, 0, math.MaxUint64, func(at uint64, entry storedEntry) error {
		switch {
		case first && at <= index:
			l.Reset(at, entry.term)
		case at == l.Last()+1:
			l.describe(entry)
		default:
			return fmt.Errorf("%w: log entry %d is missing", persist.ErrDamaged, l.Last()+1)
		}
		first = false
		return nil
	})
	if err != nil {
		return nil, err
	}
	if l.Last() < index {
		return nil, fmt.Errorf("%w: the log ends at entry %d, before the snapshot", persist.ErrDamaged, l.Last())
	}
	return l, nil
}

// Reset empties the log, which then starts after a snapshot at that index and term.
func (l *Log) Reset(index, term uint64) {
	l.base, l.metadata, l.cache = index, []metadata{{term: term}}, nil
}

// Last is the index of the last entry.
func (l *Log) Last() uint64 { return l.base + uint64(l.Len()) }

// Len counts the entries.
func (l *Log) Len() int { return len(l.metadata) - 1 }

// size is the bytes after one entry, up to and including another.
func (l *Log) size(after, through uint64) uint64 {
	return l.metadata[through-l.base].end - l.metadata[after-l.base].end
}

func (l *Log) describe(entry storedEntry) {
	end := l.metadata[l.Len()].end + uint64(len(entry.data)) + entryOverhead
	l.metadata = append(l.metadata, metadata{term: entry.term, end: end, kind: entry.kind})
}

// Append notes entries that have become durable. They replace any from their first index on.
func (l *Log) Append(entries []*raftpb.Entry) {
	if len(entries) == 0 {
		return
	}
	replaced := int(l.Last() + 1 - entries[0].GetIndex())
	l.metadata = l.metadata[:len(l.metadata)-replaced]
	l.cache = l.cache[:max(0, len(l.cache)-replaced)]
	for _, entry := range entries {
		l.describe(toStored(entry))
	}
	l.cache = append(l.cache, entries...)
	l.evict(l.TailStart(l.Last(), l.cacheSize))
}

// TailStart is the earliest index after which the entries up to through fit in size.
func (l *Log) TailStart(through, size uint64) uint64 {
	fits := func(i int) bool { return l.size(l.base+uint64(i), through) <= size }
	return l.base + uint64(sort.Search(int(through-l.base), fits))
}

func (l *Log) evict(through uint64) {
	for len(l.cache) > 0 && l.cache[0].GetIndex() <= through {
		l.cache[0], l.cache = nil, l.cache[1:]
	}
}

// Compact forgets the entries up to a new base, before they are deleted from the disk.
func (l *Log) Compact(base uint64) {
	l.base, l.metadata = base, slices.Clone(l.metadata[base-l.base:])
	l.evict(base)
}

// FirstIndex is part of [raft.Storage].
func (l *Log) FirstIndex() (uint64, error) { return l.base + 1, nil }

// LastIndex is part of [raft.Storage].
func (l *Log) LastIndex() (uint64, error) { return l.Last(), nil }

// Term is part of [raft.Storage].
func (l *Log) Term(index uint64) (uint64, error) {
	switch {
	case index < l.base:
		return 0, raft.ErrCompacted
	case index > l.Last():
		return 0, raft.ErrUnavailable
	}
	return l.metadata[index-l.base].term, nil
}

// Entries is part of [raft.Storage]. The result may start with placeholders: see [Fill].
func (l *Log) Entries(from, end, maxSize uint64) ([]*raftpb.Entry, error) {
	switch {
	case from <= l.base:
		return nil, raft.ErrCompacted
	case end > l.Last()+1:
		return nil, raft.ErrUnavailable
	}
	overflows := func(i int) bool { return i > 0 && l.size(from-1, from+uint64(i)) > maxSize }
	entries := make([]*raftpb.Entry, sort.Search(int(end-from), overflows))
	firstCached := l.Last() + 1 - uint64(len(l.cache))
	for i := range entries {
		if index := from + uint64(i); index >= firstCached {
			entries[i] = l.cache[index-firstCached]
		} else {
			entries[i] = l.placeholder(index)
		}
	}
	return entries, nil
}
