package raftlog

import (
	"bytes"
	"errors"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
)

// ErrGone means that an entry was compacted or replaced after its placeholder was made.
var ErrGone = errors.New("the entry has left the log")

// placeholderField marks a placeholder. It is an empty protobuf field with a
// number that Raft does not use (2047), so it survives any copy of the entry.
const placeholderField = "\xfa\x7f\x00"

func (l *Log) placeholder(index uint64) *raftpb.Entry {
	size := int(l.size(index-1, index) - entryOverhead)
	if size > len(l.zeros) {
		l.zeros = make([]byte, max(size, 2*len(l.zeros)))
	}
	described := l.metadata[index-l.base]
	entry := &raftpb.Entry{Index: &index, Term: &described.term, Type: new(raftpb.EntryType(described.kind)), Data: l.zeros[:size:size]}
	entry.ProtoReflect().SetUnknown([]byte(placeholderField))
	return entry
}

// IsPlaceholder reports whether the entry's data is yet to be read by [Fill].
func IsPlaceholder(entry *raftpb.Entry) bool {
	return string(entry.ProtoReflect().GetUnknown()) == placeholderField
}

// Fill returns consecutive entries with each placeholder replaced by the stored
// entry. It leaves its argument unchanged, and needs no lock: an index and a
// term identify an entry for ever, so it finds that very entry or returns [ErrGone].
func Fill(disk Disk, entries []*raftpb.Entry) ([]*raftpb.Entry, error) {
	missing := 0
	for missing < len(entries) && IsPlaceholder(entries[missing]) {
		missing++
	}
	if missing == 0 {
		return entries, nil
	}
	filled, first := slices.Clone(entries), entries[0].GetIndex()
	found := 0
	err := read(disk, first, first+uint64(missing), func(index uint64, stored storedEntry) error {
		wanted := entries[index-first]
		if stored.term == wanted.GetTerm() {
			filled[index-first] = &raftpb.Entry{Index: wanted.Index, Term: wanted.Term, Type: wanted.Type, Data: bytes.Clone(stored.data)}
			found++
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case found < missing:
		return nil, ErrGone
	}
	return filled, nil
}
