package group

import (
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/raftlog"
	"github.com/weir/weir/internal/codec"
)

// A read round ends when the node has applied the log up to the leader's commit index,
// which takes seconds if one entry is long. A lookup need not wait for that if none of
// the entries up to there writes to its key: its filter has every acknowledged add already.

const (
	// lateAfter is how long a round waits for the applier before its lookups look ahead in the log.
	lateAfter = 2 * time.Millisecond
	// maxLookAhead is the most entries that they look through. A node that is further behind has no time to spare.
	maxLookAhead = 4096
)

// An unappliedEntry is committed, and on its way to the applier or being applied.
type unappliedEntry struct {
	*raftpb.Entry
	once   sync.Once
	writes *filter.Busy // nil if unknown
}

// mayWrite reports whether the entry could change what a reader needs. It takes no lock.
func (e *unappliedEntry) mayWrite(needs func(*filter.Busy) bool) bool {
	e.once.Do(func() { e.writes = writesOf(e.Entry) })
	return e.writes == nil || needs(e.writes)
}

// writesOf returns what an entry may write to, or nil if it alone does not tell.
func writesOf(entry *raftpb.Entry) *filter.Busy {
	writes := new(filter.Busy)
	if isChange(entry) || len(entry.GetData()) == 0 {
		return writes
	}
	var p proposal
	if raftlog.IsPlaceholder(entry) || codec.Decode(entry.GetData(), p.code) != nil || p.isPart() {
		return nil
	}
	for _, data := range p.entries {
		decoded, err := filter.DecodeEntry(data)
		if err != nil {
			return nil
		}
		writes.Include(decoded)
	}
	return writes
}

// unapplied lists such entries in order. The group's lock guards it.
type unapplied []*unappliedEntry

func (u *unapplied) add(entries []*raftpb.Entry) {
	for _, entry := range entries {
		*u = append(*u, &unappliedEntry{Entry: entry})
	}
}

func (u *unapplied) dropThrough(index uint64) {
	for len(*u) > 0 && (*u)[0].GetIndex() <= index {
		(*u)[0], *u = nil, (*u)[1:]
	}
}

// awaitedBy returns all the entries that must follow applied to end a round, or nil if they are not all at hand.
func (u unapplied) awaitedBy(r *round, applied uint64) (awaited []*unappliedEntry) {
	for i, entry := range u[:min(len(u), maxLookAhead)] {
		if entry.GetIndex() != applied+1+uint64(i) { // a snapshot comes between
			return nil
		}
		if entry.GetIndex() >= r.index && entry.GetTerm() >= r.term {
			return append(awaited, u[:i+1]...)
		}
	}
	return nil
}
