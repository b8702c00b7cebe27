package raftlog

import (
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/internal/codec"
)

// maxKeptBuffer keeps one huge entry from pinning its size in memory.
const maxKeptBuffer = 8 << 20

// Disk reads stored entries. It must be safe for concurrent use.
type Disk interface {
	// ReadLog visits the entries in [from, end) in order. Their bytes are valid only during the visit.
	ReadLog(from, end uint64, visit func(index uint64, entry []byte) error) error
}

// Batch collects changes to the stored entries, which its owner makes durable together.
type Batch interface {
	SetEntry(index uint64, entry []byte)
	DeleteEntry(index uint64)
}

// storedEntry is an entry's form on disk. Its index is its key.
type storedEntry struct {
	term uint64
	kind uint8
	data []byte
}

func toStored(entry *raftpb.Entry) storedEntry {
	return storedEntry{term: entry.GetTerm(), kind: uint8(entry.GetType()), data: entry.GetData()}
}

func (e *storedEntry) code(c *codec.Codec) {
	codec.Int(c, &e.term)
	codec.Int(c, &e.kind)
	c.Bytes(&e.data)
}

func read(disk Disk, from, end uint64, visit func(index uint64, entry storedEntry) error) error {
	return disk.ReadLog(from, end, func(index uint64, data []byte) error {
		var entry storedEntry
		if err := codec.Decode(data, entry.code); err != nil {
			return err
		}
		return visit(index, entry)
	})
}

// Writer puts entries into a batch.
type Writer struct {
	batch  Batch
	last   uint64 // where the log ends once the batch is durable
	buffer []byte
}

// NewWriter returns a writer for a log that ends at last.
func NewWriter(batch Batch, last uint64) *Writer { return &Writer{batch: batch, last: last} }

// Append stores entries, and deletes any later ones, which an earlier leader left.
func (w *Writer) Append(entries []*raftpb.Entry) {
	if len(entries) == 0 {
		return
	}
	for _, entry := range entries {
		stored := toStored(entry)
		w.buffer = codec.Append(w.buffer[:0], stored.code)
		w.batch.SetEntry(entry.GetIndex(), w.buffer)
	}
	if cap(w.buffer) > maxKeptBuffer {
		w.buffer = nil
	}
	last := entries[len(entries)-1].GetIndex()
	for stale := last + 1; stale <= w.last; stale++ {
		w.batch.DeleteEntry(stale)
	}
	w.last = last
}
