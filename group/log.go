package group

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"sort"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/persist"
)

const (
	cacheSize = 16 << 20
	// entryOverhead is about what an entry costs in memory beside its data.
	entryOverhead = 128
)

// log is what Raft reads of the entries that are on disk.
type log struct {
	disk *persist.Member
	// base is the entry before the first, and marks[0] describes it.
	base  uint64
	marks []mark
	cache []*raftpb.Entry // the last few
}

type mark struct {
	term uint64
	end  uint64 // the size of the log up to here, from no start in particular
}

// storedEntry is an entry's form on disk.
type storedEntry struct {
	term uint64
	kind uint8
	data []byte
}

func (e *storedEntry) code(c *codec.Codec) {
	codec.Int(c, &e.term)
	codec.Int(c, &e.kind)
	c.Bytes(&e.data)
}

func (l *log) read(from, end uint64, visit func(index uint64, entry storedEntry) error) error {
	return l.disk.ReadLog(from, end, func(index uint64, data []byte) error {
		var entry storedEntry
		if err := codec.Decode(data, entry.code); err != nil {
			return err
		}
		return visit(index, entry)
	})
}

// loadLog finds the entries around a snapshot. The first may be older, and then serves as the base.
func loadLog(disk *persist.Member, snapshot *state) (*log, error) {
	l, first := &log{disk: disk}, true
	l.reset(snapshot.index, snapshot.term)
	err := l.read(0, math.MaxUint64, func(index uint64, entry storedEntry) error {
		switch {
		case first && index <= snapshot.index:
			l.reset(index, entry.term)
		case index == l.last()+1:
			l.mark(entry.term, entry.data)
		default:
			return fmt.Errorf("%w: log entry %d is missing", persist.ErrDamaged, l.last()+1)
		}
		first = false
		return nil
	})
	if err == nil && l.last() < snapshot.index {
		err = fmt.Errorf("%w: the log ends at entry %d, before the snapshot", persist.ErrDamaged, l.last())
	}
	return l, err
}

func (l *log) reset(base, term uint64) { l.base, l.marks, l.cache = base, []mark{{term: term}}, nil }

func (l *log) last() uint64 { return l.base + uint64(len(l.marks)) - 1 }

// size is the bytes after one entry, up to and including another.
func (l *log) size(after, through uint64) uint64 {
	return l.marks[through-l.base].end - l.marks[after-l.base].end
}

func (l *log) mark(term uint64, data []byte) {
	l.marks = append(l.marks, mark{term, l.marks[len(l.marks)-1].end + uint64(len(data)) + entryOverhead})
}

// append follows the write of entries, which replace any from their first position on.
func (l *log) append(entries []*raftpb.Entry) {
	if len(entries) == 0 {
		return
	}
	replaced := int(l.last() + 1 - entries[0].GetIndex())
	l.marks, l.cache = l.marks[:len(l.marks)-replaced], l.cache[:max(0, len(l.cache)-replaced)]
	for _, entry := range entries {
		l.mark(entry.GetTerm(), entry.GetData())
	}
	l.cache = append(l.cache, entries...)
	l.uncache(l.reachingBack(l.last(), cacheSize))
}

// reachingBack is the earliest position after which the entries up to through fit in size.
func (l *log) reachingBack(through, size uint64) uint64 {
	return l.base + uint64(sort.Search(int(through-l.base), func(i int) bool { return l.size(l.base+uint64(i), through) <= size }))
}

func (l *log) uncache(through uint64) {
	for len(l.cache) > 0 && l.cache[0].GetIndex() <= through {
		l.cache[0], l.cache = nil, l.cache[1:]
	}
}

// cut forgets the entries up to a new base.
func (l *log) cut(base uint64) {
	l.base, l.marks = base, slices.Clone(l.marks[base-l.base:])
	l.uncache(base)
}

func (l *log) FirstIndex() (uint64, error) { return l.base + 1, nil }

func (l *log) LastIndex() (uint64, error) { return l.last(), nil }

func (l *log) Term(index uint64) (uint64, error) {
	switch {
	case index < l.base:
		return 0, raft.ErrCompacted
	case index > l.last():
		return 0, raft.ErrUnavailable
	}
	return l.marks[index-l.base].term, nil
}

func (l *log) Entries(from, end, maxSize uint64) (entries []*raftpb.Entry, err error) {
	switch {
	case from <= l.base:
		return nil, raft.ErrCompacted
	case end > l.last()+1:
		return nil, raft.ErrUnavailable
	}
	end = from + uint64(sort.Search(int(end-from), func(i int) bool { return i > 0 && l.size(from-1, from+uint64(i)) > maxSize }))
	if cached := l.last() + 1 - uint64(len(l.cache)); from >= cached {
		return slices.Clone(l.cache[from-cached : end-cached]), nil
	}
	err = l.read(from, end, func(index uint64, e storedEntry) error {
		entries = append(entries, &raftpb.Entry{Index: &index, Term: &e.term, Type: new(raftpb.EntryType(e.kind)), Data: bytes.Clone(e.data)})
		return nil
	})
	return entries, err
}
